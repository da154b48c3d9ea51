import pillow_heif

pillow_heif.register_heif_opener()  # for the tests to write HEIC files
