// An agent that answers in capitals. All that kynomesh asks of it is to listen on PORT.

import { randomUUID } from "node:crypto";
import process from "node:process";

import { AGENT_CARD_PATH, AgentCard, Message } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler } from "@a2a-js/sdk/server/express";
import express from "express";

/** @type {import("@a2a-js/sdk/server").AgentExecutor} */
const shouter = {
  async execute({ userMessage, contextId }, events) {
    const texts = userMessage.parts.map(({ content }) => (content?.$case === "text" ? content.value : ""));
    const parts = [{ text: texts.join("").toUpperCase() }];
    const answer = Message.fromJSON({ messageId: randomUUID(), contextId, role: "ROLE_AGENT", parts });
    events.publish(AgentEvent.message(answer));
    events.finished();
  },
  // It answers at once, and so has no task to cancel.
  async cancelTask() {},
};

const port = Number(process.env.PORT);
// The broker puts its own address in place of this one.
const url = `http://127.0.0.1:${port}/`;
const card = AgentCard.fromJSON({
  name: "shouter",
  description: "Answers in capitals.",
  version: "1",
  capabilities: { streaming: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "shout", name: "Shout", description: "Capitalises.", tags: ["text"] }],
  supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), shouter);

const app = express();
app.use(`/${AGENT_CARD_PATH}`, agentCardHandler({ agentCardProvider: requestHandler }));
// The broker checks callers, and nobody else can reach this address.
app.use(jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
app.listen(port, "127.0.0.1");
