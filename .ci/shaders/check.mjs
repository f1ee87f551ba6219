// Builds each shader that is named with Tint, and translates it to MSL and HLSL with naga. No GPU is needed.
// Tint rejects what naga lets through: barriers in non-uniform control flow, infinite constants, and
// more workgroup memory or threads than WebGPU's defaults.
import { readFileSync } from "node:fs";
import { parseWgsl, validate, writeHlsl, writeMsl } from "naga-wasm";
import { create } from "webgpu";

const files = process.argv.slice(2);
const gpu = create(["backend=null"]);
const adapter = await gpu.requestAdapter();
// A graph's pages take as many bindings as the device has. Every other limit is the default.
const { maxStorageBuffersPerShaderStage } = adapter.limits;
const device = await adapter.requestDevice({ requiredLimits: { maxStorageBuffersPerShaderStage } });

function translate(source) {
  const module = parseWgsl(source);
  const info = validate(module);
  writeMsl(module, info, { langVersion: [2, 4] });
  writeHlsl(module, info, { shaderModel: "5_1" }); // for FXC
  writeHlsl(module, info, { shaderModel: "6_0" }); // for DXC
  info.free();
  module.free();
}

async function check(source) {
  translate(source);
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
    await check(readFileSync(file, "utf8"));
  } catch (error) {
    failures++;
    console.error(`${file}: ${error.formatted ?? error.message}`);
  }
}
console.log(`shaders: ${files.length - failures} passed, ${failures} failed`);
process.exit(failures || !files.length ? 1 : 0);
