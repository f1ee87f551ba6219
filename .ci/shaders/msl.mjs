// Translates WGSL to MSL, with one JSON string a line in each direction.
import { createInterface } from "node:readline";
import { translate } from "naga-wasm";

for await (const line of createInterface({ input: process.stdin })) {
  const options = { langVersion: [2, 4] };
  console.log(JSON.stringify(translate({ from: "wgsl", to: "msl", source: JSON.parse(line), options })));
}
