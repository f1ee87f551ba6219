// Builds each saved shader with Tint, and translates it to MSL and HLSL with naga. No GPU is needed.
// Tint rejects what naga lets through: barriers in non-uniform control flow, infinite constants, and
// more workgroup memory or threads than WebGPU's defaults.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { translate } from "naga-wasm";
import { create } from "webgpu";

const folder = process.argv[2];
const files = readdirSync(folder);
const gpu = create(["backend=null"]);
const adapter = await gpu.requestAdapter();
// A graph's pages take as many bindings as the device has. Every other limit is the default.
const { maxStorageBuffersPerShaderStage } = adapter.limits;
const device = await adapter.requestDevice({ requiredLimits: { maxStorageBuffersPerShaderStage } });

async function check(source) {
  translate({ from: "wgsl", to: "msl", source, options: { langVersion: [2, 4] } });
  translate({ from: "wgsl", to: "hlsl", source, options: { shaderModel: "5_1" } });
  const module = device.createShaderModule({ code: source });
  const { messages } = await module.getCompilationInfo();
  if (messages.length) {
    throw new Error(messages.map((each) => `line ${each.lineNum}: ${each.message}`).join("\n"));
  }
  if (source.match(/var<storage/g).length <= maxStorageBuffersPerShaderStage) {
    await device.createComputePipelineAsync({ layout: "auto", compute: { module } });
  }
}

let failures = 0;
for (const file of files) {
  try {
    await check(readFileSync(join(folder, file), "utf8"));
  } catch (error) {
    failures++;
    console.error(`${file}: ${error.formatted ?? error.message}`);
  }
}
console.log(`shaders: ${files.length - failures} passed, ${failures} failed`);
process.exit(failures || !files.length ? 1 : 0);
