// Upload, fit, predict, read a derivation and handle an error. docs/clients.md says how to generate the types.

import { readFile } from "node:fs/promises";
import createClient from "openapi-fetch";
import type { components, paths } from "./schema.js";

function answer<Reply>({ data, error }: { data?: Reply; error?: components["schemas"]["Problem"] }): Reply {
  if (data === undefined) throw new Error(`The call failed: ${error?.detail}`);
  return data;
}

const api = createClient<paths>({
  baseUrl: process.env.API_URL ?? "http://127.0.0.1:8000",
  headers: { Authorization: `Bearer ${process.env.API_KEY ?? "none"}` },
});

// openapi-typescript types a file as a string, and would send it as JSON. The serializer sends the bytes instead.
const file = await readFile(process.argv[2]);
const dataset = answer(
  await api.POST("/v1/datasets", {
    body: "",
    bodySerializer: () => file,
    headers: { "Content-Type": "application/octet-stream" },
  }),
);
console.log(`rows: ${dataset.n_rows}`);

const model = answer(
  await api.POST("/v1/models", {
    body: { dataset_id: dataset.id, formula: "bought ~ age + log(income) + region", family: "binomial" },
  }),
);
console.log(`deviance: ${model.deviance?.toFixed(4)}`);

const prediction = answer(
  await api.POST("/v1/models/{id}/predict", {
    params: { path: { id: model.id } },
    body: { rows: [{ age: 40, income: 55, region: "north" }] },
  }),
);
console.log(`probability: ${prediction.mean[0]?.toFixed(4)}`);

const derivation = answer(await api.GET("/v1/families/{name}/derivation", { params: { path: { name: "poisson" } } }));
console.log(`cumulant: ${derivation.b.text}`);

const { error } = await api.POST("/v1/models", {
  body: { dataset_id: dataset.id, formula: "bought ~ agee", family: "binomial" },
});
if (error?.code === "unknown_column") console.log(`no such column: ${error.column}`);
