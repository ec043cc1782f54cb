// A model server that makes a fixed list of tool calls, in each agent's own protocol.

import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";

const event = (data) => `event: ${data.type}\ndata: ${JSON.stringify(data)}\n\n`;

/** For each agent: the tool results in a request, and the stream that makes a call or ends. */
const protocols = {
  codex: {
    results: (request) =>
      request.input.filter((item) => item.type === "function_call_output").map((item) => item.output),
    stream(call, id) {
      const item = call
        ? { type: "function_call", call_id: id, name: call.name, arguments: JSON.stringify(call.input) }
        : { type: "message", role: "assistant", id, content: [{ type: "output_text", text: "Done." }] };
      const events = [
        { type: "response.output_item.done", item },
        { type: "response.completed", response: { id } },
      ];
      return events.map(event).join("");
    },
  },
  claude: {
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

/** Serves `calls`, each `{name, input}`. `results` becomes what the model was told of each. */
export async function scriptedModel(test, agent, calls, address = "127.0.0.1") {
  const model = { results: [] };
  const server = http.createServer(async (request, response) => {
    const body = JSON.parse((await text(request)) || "{}");
    if (!body.tools) return response.writeHead(404).end();
    model.results = protocols[agent].results(body);
    const turn = model.results.length;
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(protocols[agent].stream(calls[turn], `call_${turn}`));
  });
  await once(server.listen(0, address), "listening");
  test.after(() => server.close());
  model.url = `http://${address}:${server.address().port}`;
  return model;
}

/** Codex's settings for the model server at `url`. */
export const codexConfig = (url) => `model = "scripted"
model_provider = "scripted"
analytics.enabled = false
model_providers.scripted = { name = "scripted", base_url = "${url}/v1" }
`;
