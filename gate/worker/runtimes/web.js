// Runs ONNX files in onnxruntime-web for web.py: one JSON request a line in, one JSON reply a line out.
// Usage: node web.js FOLDER_OF_THE_PACKAGE
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");

const ARRAYS = {
  float16: Uint16Array, float32: Float32Array, float64: Float64Array, bool: Uint8Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
};
const sessions = new Map();
let ort;

console.log = console.info = console.error; // stdout holds only replies

function toTensor({ dtype, shape, items, path: file }) {
  const data = items ?? new ARRAYS[dtype](new Uint8Array(fs.readFileSync(file)).buffer);
  return new ort.Tensor(dtype, data, shape);
}

function fromTensor({ type, dims, data }, file) {
  if (type === "string") {
    return { dtype: type, shape: dims, items: data };
  }
  fs.writeFileSync(file, new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  return { dtype: type, shape: dims, path: file, offset: 0 };
}

const calls = {
  describe() {
    return { version: ort.env.versions.web, files: Object.keys(require.cache) };
  },

  async load({ key, optimize, path: file, data }) {
    const externalData = data.map((name) => ({
      path: name,
      data: fs.readFileSync(path.join(path.dirname(file), name)),
    }));
    const options = { executionProviders: ["wasm"], logSeverityLevel: 4, externalData };
    if (!optimize) {
      options.graphOptimizationLevel = "disabled";
    }
    sessions.set(key, await ort.InferenceSession.create(fs.readFileSync(file), options));
    return null;
  },

  async run({ key, inputs, folder }) {
    const session = sessions.get(key);
    const feed = Object.fromEntries(Object.entries(inputs).map(([name, stored]) => [name, toTensor(stored)]));
    const results = await session.run(feed);
    return session.outputNames.map((name, at) => fromTensor(results[name], path.join(folder, `output-${at}`)));
  },
};

async function answer(request) {
  try {
    if (!ort) {
      ort = require(require.resolve("onnxruntime-web", { paths: [process.argv[2]] }));
      ort.env.wasm.numThreads = 1; // as on a page that is not cross-origin isolated
    }
    for (const key of request.dropped) {
      await sessions.get(key)?.release();
      sessions.delete(key);
    }
    return { result: await calls[request.call](request) };
  } catch (error) {
    // A trap, or a C++ exception that comes as a bare pointer, leaves the wasm memory in an unknown state.
    const isFatal = !(error instanceof Error) || error instanceof WebAssembly.RuntimeError;
    const message = error instanceof Error ? error.message : "its wasm code threw an exception";
    return { error: message, is_fatal: isFatal };
  }
}

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    process.stdout.write(JSON.stringify(await answer(JSON.parse(line))) + "\n");
  }
  process.exit(0);
})();
