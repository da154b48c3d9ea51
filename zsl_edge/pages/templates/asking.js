"use strict";
// How a page asks its server, through a missing or wrong token, a full queue and a restart. It needs asking.html.

const $ = (id) => document.getElementById(id);
const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// Resolves to the reply's JSON, or else to its Blob. A body that is no FormData or Blob is sent as JSON.
// It waits while the server is away, is busy or wants a token. Any other refusal is thrown, with its `status`.
async function ask(path, options = {}) {
  for (let cuts = 0; ; ) {
    options.signal?.throwIfAborted();
    const token = typedToken();
    const reply = await exchange(path, token, options);
    options.signal?.throwIfAborted();
    const wait = reply.status === 503 && reply.getResponseHeader("Retry-After");
    // A proxy answers for a server that is away. A request that is cut off every time is itself the cause.
    const isCutOff = [0, 502, 503, 504].includes(reply.status);
    if (reply.status === 401) await anotherToken(token);
    else if (wait) await notify("The server is busy. This page keeps trying.", pause(wait));
    else if (isCutOff && (cuts += 1) < 3) await serverIsBack();
    else return notify("", contentOf(reply));
  }
}

function notify(text, until) {
  if ($("notice").textContent !== text) $("notice").textContent = text; // a screen reader would repeat it
  return until;
}

// Resolves however it ends, with status 0 if there was no reply. Unlike fetch, this tells an upload's progress.
function exchange(path, token, { body, method = body ? "POST" : "GET", signal, onProgress }) {
  const request = Object.assign(new XMLHttpRequest(), { responseType: "blob" });
  request.open(method, path);
  // A header holds bytes, and the server reads them as UTF-8.
  const bytes = Array.from(new TextEncoder().encode(token), (byte) => String.fromCharCode(byte)).join("");
  if (token) request.setRequestHeader("Authorization", `Bearer ${bytes}`);
  if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
  signal?.addEventListener("abort", () => request.abort());
  const isJson = body && !(body instanceof FormData || body instanceof Blob);
  if (isJson) request.setRequestHeader("Content-Type", "application/json");
  request.send(isJson ? JSON.stringify(body) : body);
  return new Promise((resolve) => (request.onloadend = () => resolve(request)));
}

async function contentOf({ status, response }) {
  const content = response?.type.includes("json") ? JSON.parse(await response.text()) : response;
  if (status >= 200 && status < 300) return content;
  const cause = status ? `The server answered ${status}.` : "The connection broke each time that this was sent.";
  throw Object.assign(new Error(typeof content?.detail === "string" ? content.detail : cause), { status });
}

let watching = null; // all requests that are waiting for the server share it

function serverIsBack() {
  const isUp = () => fetch(location.pathname, { cache: "no-store" }).then(({ status }) => status < 500, () => false);
  const watch = async () => {
    while (!(await isUp())) await notify("The server cannot be reached. This page keeps trying.", pause(1));
    notify("");
    watching = null;
  };
  return (watching ??= watch());
}

function typedToken() {
  return $("token").value.replace(/\p{Cc}/gu, "").trim();
}

async function anotherToken(refused) {
  if (typedToken() !== refused) return;
  $("token-form").hidden = false;
  const hint = /^\p{Quotation_Mark}/u.test(refused) ? " Try it without the quotation marks." : "";
  notify(refused ? `That token is wrong.${hint}` : "Enter the server's token.");
  await new Promise((resume) => $("token-form").addEventListener("submit", resume, { once: true }));
}

$("token-form").onsubmit = (event) => event.preventDefault();
$("token").onchange = () => $("token-form").requestSubmit();
