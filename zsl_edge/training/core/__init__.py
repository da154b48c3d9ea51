"""What methods, gates and episodic networks are built from."""
