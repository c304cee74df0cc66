// Runs each mode, a cancel and a usage stream, and prints one JSON line for each step.
"use strict";

const { on } = require("node:events");
const { BasicClient } = require("./client");

function keysFromEnvironment() {
  const keys = {
    publicKey: process.env.CURVE_PUBLIC_KEY,
    secretKey: process.env.CURVE_SECRET_KEY,
    serverKey: process.env.CURVE_SERVER_KEY,
  };
  if (!Object.values(keys).some(Boolean)) return undefined;
  if (Object.values(keys).every((key) => key?.length === 40)) return keys;
  throw new Error("CURVE_PUBLIC_KEY, CURVE_SECRET_KEY and CURVE_SERVER_KEY each need a Z85 key");
}

/** Collects usage frames, up to the one that `isLast` accepts or the stream's end. */
async function framesUntil(client, isLast = () => false) {
  const frames = [];
  for await (const [frame] of on(client, "usage")) {
    frames.push(frame);
    if (!frame.IsRunning || isLast(frame, frames.length)) return frames;
  }
}

async function demo(client, command) {
  const types = new Set();
  client.on("message", (type) => types.add(type));
  const print = (step, result) => {
    console.log(JSON.stringify({ step, types: [...types].sort((a, b) => a - b), ...result }));
    types.clear();
  };
  const printRun = (step, reports) => {
    print(step, { reports });
    if (reports.at(-1).Error) throw new Error(reports.at(-1).Error);
  };

  const launch = { RunType: 1, RunCMD: command };
  const twoPasses = { RunMode: 1, RunFreq: "999", RunCallchainTime: 1, ...launch };
  const onePass = { eventAnalysis: { duration: 1 } };
  printRun("mode 1", await client.run(twoPasses, { firstAnalysis: { duration: 1 } }));
  printRun("mode 2", await client.run({ RunMode: 2, ...launch }, onePass));
  printRun("mode 3", await client.run({ RunMode: 3 }, onePass));

  // Only the usage stream tells a basic client that recording has begun.
  const endless = client.run({ RunMode: 3 }, { eventAnalysis: { duration: 0 } });
  client.startUsage(10);
  const recording = framesUntil(client, (frame) => frame.run?.phase === "recording");
  // After a refusal, a cancel could stop another client's run.
  if (await Promise.race([endless.then(() => false), recording])) client.cancel();
  const reports = await endless;
  client.stopUsage();
  await framesUntil(client);
  printRun("cancel", reports);

  for (const [rate, count] of [[1, 4], [20, 20]]) {
    client.startUsage(rate);
    const frames = await framesUntil(client, (_, received) => received === count);
    print("usage", { rate, times: frames.map((frame) => frame.time), last: frames.at(-1) });
  }
  client.stopUsage();
  print("stop usage", { last: (await framesUntil(client)).at(-1) });
}

async function main([endpoint, command]) {
  if (!command) throw new Error("usage: node demo.js ENDPOINT COMMAND");
  const client = new BasicClient();
  // Each error also rejects the call that is being awaited.
  client.on("error", () => {});
  try {
    await client.connect(endpoint, keysFromEnvironment());
    await demo(client, command);
  } finally {
    client.close();
  }
}

main(process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
