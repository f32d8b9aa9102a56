// Sends, reads and cancels with the official client, and prints what becomes of each call.
// The arguments are a URL, a binding and a token.

import console from "node:console";
import { randomUUID } from "node:crypto";
import process from "node:process";

import { CancelTaskRequest, GetTaskRequest, SendMessageRequest } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { GrpcTransportFactory } from "@a2a-js/sdk/client/grpc";

const [url, binding, token] = process.argv.slice(2);
const Transport = { JSONRPC: JsonRpcTransportFactory, "HTTP+JSON": RestTransportFactory, GRPC: GrpcTransportFactory }[binding];
const client = await new ClientFactory({ transports: [new Transport()] }).createFromUrl(url);
const options = { serviceParameters: { Authorization: `Bearer ${token}` } };

let id = "unknown";
const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text: "wait" }] };
const send = SendMessageRequest.fromJSON({ message, configuration: { returnImmediately: true } });
const calls = {
  send: async () => ({ id } = await client.sendMessage(send, options)),
  read: () => client.getTask(GetTaskRequest.fromJSON({ id }), options),
  cancel: () => client.cancelTask(CancelTaskRequest.fromJSON({ id }), options),
};
const outcomes = {};
for (const [name, call] of Object.entries(calls)) {
  outcomes[name] = await call().then(() => "served", String);
}
console.log(JSON.stringify(outcomes));
process.exit();
