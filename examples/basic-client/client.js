// A basic client of the perfboard daemon, as docs/protocol.md defines one.
"use strict";

const { EventEmitter, on, once } = require("node:events");
const protobuf = require("protobufjs");
const zmq = require("zeromq");

const SCHEMA = `
  syntax = "proto2";
  message Envelope {
    required int32 Type = 1;
    optional bytes Body = 2;
  }
  message RunPerfRecordS {
    required int32 RunMode = 1;
    optional int32 RunType = 2;
    optional int32 RunPid = 3;
    optional string RunCMD = 4;
    optional string RunFreq = 5;
    optional int32 RunCallchainTime = 6;
    optional string RunAdvancedSettings = 7;
  }
  message StartUsageTransferS {
    required int32 Frequency = 1;
  }
  message ReportToFrontR {
    required int32 JsonType = 1;
    optional string MaxPath = 2;
    optional string FreqPath = 3;
    optional string UsagePath = 4;
    optional string Error = 100;
  }
  message SystemUsageR {
    required int32 IsRunning = 1;
    optional string JsonResult = 2;
  }`;
const { root } = protobuf.parse(SCHEMA, { keepCase: true });

const Type = {
  RunPerfRecord: 1,
  CancelAnalysis: 2,
  StartUsageTransfer: 3,
  StopUsageTransfer: 4,
  ReportToFront: 5,
  TotalUsage: 6,
};

function encode(name, fields) {
  return root.lookupType(name).encode(fields).finish();
}

function decode(name, bytes) {
  const type = root.lookupType(name);
  return type.toObject(type.decode(bytes));
}

/**
 * Events: "report" (a ReportToFrontR), "usage" (a frame's JSON, with IsRunning), "message" (the
 * type of whatever arrives) and "error", which needs a listener and also rejects pending calls.
 */
class BasicClient extends EventEmitter {
  #socket;
  #sending = Promise.resolve();
  #isWaiting = false;

  /** `keys` is {publicKey, secretKey, serverKey} in Z85. Leave it out for a socket without CURVE. */
  async connect(endpoint, keys, timeoutMs = 30_000) {
    const curve = keys && {
      curvePublicKey: keys.publicKey,
      curveSecretKey: keys.secretKey,
      curveServerKey: keys.serverKey,
    };
    this.#socket = new zmq.Dealer({ linger: 0, ...curve });
    // ZeroMQ retries in silence, so a wrong key or a lost board would look like a long run.
    const fail = (text) => this.#fail(new Error(`${endpoint}: ${text}`));
    const timer = setTimeout(fail, timeoutMs, "no answer").unref();
    this.#socket.events
      .on("handshake", () => this.emit("connected"))
      .on("handshake:error:auth", () => fail("the board does not admit this key"))
      .on("disconnect", () => fail("disconnected; the daemon has gone or the keys are wrong"));
    this.#socket.connect(endpoint);
    this.#receive().catch((error) => this.#fail(error));
    await once(this, "connected").finally(() => clearTimeout(timer));
  }

  /** Resolves with the run's reports, the final one last. That one has Error if it failed. */
  async run(request, settings = {}) {
    // The board refuses these two with JsonType 0, which is also its answer to a late cancel.
    if (![1, 2, 3].includes(request.RunMode)) throw new Error("RunMode must be 1, 2 or 3");
    if (this.#isWaiting) throw new Error("this client is already waiting for a run");
    const fields = { RunAdvancedSettings: JSON.stringify(settings), ...request };
    this.#send(Type.RunPerfRecord, encode("RunPerfRecordS", fields));
    this.#isWaiting = true;
    try {
      const reports = [];
      for await (const [report] of on(this, "report")) {
        if (report.JsonType !== 0) reports.push(report);
        if (report.JsonType > 1) return reports;
      }
    } finally {
      this.#isWaiting = false;
    }
  }

  /** Stops the board's run, whoever started it. A pending run() then resolves. */
  cancel() {
    this.#send(Type.CancelAnalysis);
  }

  /** Starts the usage stream, or changes its rate. */
  startUsage(framesPerSecond) {
    const body = encode("StartUsageTransferS", { Frequency: framesPerSecond });
    this.#send(Type.StartUsageTransfer, body);
  }

  /** The stream's last frame has IsRunning 0. */
  stopUsage() {
    this.#send(Type.StopUsageTransfer);
  }

  close() {
    this.#socket?.close();
  }

  #send(type, body) {
    const frame = encode("Envelope", { Type: type, Body: body });
    // The library allows only one send at a time.
    this.#sending = this.#sending
      .then(() => this.#socket.send(frame))
      .catch((error) => this.#fail(error));
  }

  async #receive() {
    for await (const [frame] of this.#socket) {
      const envelope = decode("Envelope", frame);
      this.emit("message", envelope.Type);
      if (envelope.Type === Type.ReportToFront) {
        this.emit("report", decode("ReportToFrontR", envelope.Body));
      } else if (envelope.Type === Type.TotalUsage) {
        const { IsRunning, JsonResult } = decode("SystemUsageR", envelope.Body);
        this.emit("usage", { IsRunning, ...JSON.parse(JsonResult || "{}") });
      } else {
        // It comes in place of the reply, so waiting longer is of no use.
        this.#fail(new Error(`type ${envelope.Type}: a request was unreadable or the key revoked`));
      }
    }
  }

  #fail(error) {
    if (!this.#socket.closed) this.emit("error", error);
  }
}

module.exports = { BasicClient };
