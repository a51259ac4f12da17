// Calls to the emulator. Behind a token, open the page as /#token=TOKEN.
const PATIENCE_MS = 3000;

// Throws an error whose message is fit to show.
export async function ask(path, options = {}) {
  const token = location.hash.match(/token=(.+)/)?.[1];
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${unescape(token)}` }) };
  let response, body;
  try {
    response = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(PATIENCE_MS) });
    body = await response.json();
  } catch {
    throw new Error("The emulator is not answering.");
  }
  if (response.status === 401) throw new Error("The emulator needs its token: open this page as /#token=TOKEN.");
  if (!response.ok) throw new Error(body.message);
  return body;
}
