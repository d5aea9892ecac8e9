// A run's events. EventSource can't send the token in a header, so this reads them with fetch.

import { request } from "./api.js";

const FIRST_WAIT = 500;
const LONGEST_WAIT = 5000;
const PASSING_STATUSES = [0, 502, 503, 504];

/** Yields each event once, up to `run_ended`, with `lost` and `found` around a broken connection. */
export async function* eventsOf(path, signal) {
  const headers = {};
  for (let wait = FIRST_WAIT; ; wait = Math.min(wait * 2, LONGEST_WAIT)) {
    try {
      const response = await request(path, { headers, signal });
      yield { kind: "found" };
      for await (const { id, data } of messagesIn(response)) {
        const event = JSON.parse(data);
        headers["Last-Event-ID"] = id;
        wait = FIRST_WAIT;
        yield event;
        if (event.kind === "run_ended") return;
      }
    } catch (error) {
      signal.throwIfAborted();
      if (!PASSING_STATUSES.includes(error.status ?? 0)) throw error;
    }
    yield { kind: "lost" };
    await new Promise((resolve) => setTimeout(resolve, wait));
  }
}

async function* messagesIn(response) {
  const data = [];
  let id = "";
  for await (const line of linesIn(response)) {
    if (line.startsWith("id:")) id = line.slice(3).trim();
    else if (line.startsWith("data:")) data.push(line.slice(5));
    else if (!line && data.length) yield { id, data: data.splice(0).join("\n") };
  }
}

async function* linesIn(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let started = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = started + lines[0];
    started = lines.pop();
    for (const line of lines) yield line.replace(/\r$/, "");
  }
}
