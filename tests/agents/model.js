// A model server that makes a fixed list of tool calls, in each vendor's protocol.

import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";

const event = (data) => `event: ${data.type}\ndata: ${JSON.stringify(data)}\n\n`;

/** For each protocol: the tool results in a request, and the stream that makes a call or ends. */
const protocols = {
  responses: {
    results: (request) =>
      request.input.filter((item) => item.type?.endsWith("_call_output")).map((item) => JSON.stringify(item.output)),
    stream(call, id) {
      let item = { type: "message", role: "assistant", id, content: [{ type: "output_text", text: "Done." }] };
      if (typeof call?.input === "string") item = { type: "custom_tool_call", call_id: id, ...call };
      else if (call) item = { type: "function_call", call_id: id, name: call.name, arguments: JSON.stringify(call.input) };
      const events = [
        { type: "response.output_item.done", item },
        { type: "response.completed", response: { id } },
      ];
      return events.map(event).join("");
    },
  },
  chat: {
    results: (request) =>
      // An agent may add calls of its own.
      request.messages.filter((message) => /^call_\d+$/.test(message.tool_call_id)).map((message) => JSON.stringify(message.content)),
    stream(call, id) {
      const called = call && { name: call.name, arguments: JSON.stringify(call.input) };
      const delta = call ? { tool_calls: [{ index: 0, id, type: "function", function: called }] } : { content: "Done." };
      const chunk = (choice) => `data: ${JSON.stringify({ id, model: "scripted", choices: [{ index: 0, ...choice }] })}\n\n`;
      const last = { delta: {}, finish_reason: call ? "tool_calls" : "stop" };
      return `${chunk({ delta: { role: "assistant", ...delta } })}${chunk(last)}data: [DONE]\n\n`;
    },
  },
  messages: {
    results: (request) =>
      request.messages
        .flatMap((message) => message.content)
        .filter((block) => block.type === "tool_result")
        .map((block) => JSON.stringify(block.content)),
    stream(call, id) {
      const usage = { input_tokens: 1, output_tokens: 1 };
      const [content_block, delta] = call
        ? [
            { type: "tool_use", id, name: call.name, input: {} },
            { type: "input_json_delta", partial_json: JSON.stringify(call.input) },
          ]
        : [{ type: "text", text: "" }, { type: "text_delta", text: "Done." }];
      const events = [
        { type: "message_start", message: { id, role: "assistant", model: "scripted", content: [], usage } },
        { type: "content_block_start", index: 0, content_block },
        { type: "content_block_delta", index: 0, delta },
        { type: "content_block_stop", index: 0 },
        { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
        { type: "message_stop" },
      ];
      return events.map(event).join("");
    },
  },
  gemini: {
    results: (request) =>
      request.contents
        .flatMap((content) => content.parts)
        .filter((part) => part.functionResponse)
        .map((part) => JSON.stringify(part.functionResponse.response)),
    stream(call) {
      const part = call ? { functionCall: { name: call.name, args: call.input } } : { text: "Done." };
      const candidate = { content: { role: "model", parts: [part] }, finishReason: "STOP" };
      return `data: ${JSON.stringify({ candidates: [candidate] })}\n\n`;
    },
  },
};

/**
 * Serves `calls`, each `{name, input}`, or a function that is called at its turn and returns one.
 * `results` becomes what the model was told of each.
 */
export async function scriptedModel(test, protocol, calls, address = "127.0.0.1") {
  const model = { results: [] };
  const server = http.createServer(async (request, response) => {
    const body = JSON.parse((await text(request)) || "{}");
    // Agents also ask for titles and the like, with no tools.
    const offersTools = body.tools?.length || body.input?.some?.((item) => item.tools);
    if (!offersTools) return response.writeHead(404).end();
    model.results = protocols[protocol].results(body);
    const turn = model.results.length;
    const call = typeof calls[turn] === "function" ? await calls[turn](model.results) : calls[turn];
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(protocols[protocol].stream(call, `call_${turn}`));
  });
  await once(server.listen(0, address), "listening");
  test.after(() => server.close());
  model.url = `http://${address}:${server.address().port}`;
  return model;
}
