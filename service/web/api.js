// The public API, and the curl command for each call to it.

const POLL_MILLISECONDS = 300;

export const key = {
  get: () => sessionStorage.getItem("api-key") ?? "",
  set: (value) => sessionStorage.setItem("api-key", value),
};

/** A refusal by the service (RFC 9457), or a fault that the page found in a field. */
export class Problem extends Error {
  constructor({ detail, code, field, column, status }) {
    super(detail);
    Object.assign(this, { code, field, column, status });
  }
}

/** The calls of one action, which `signal` cancels together. */
export class Client {
  commands = [];

  constructor(signal, onProgress) {
    Object.assign(this, { signal, onProgress });
  }

  get(path, query) {
    const url = address(path, query);
    this.commands.push(curl(url));
    return this.#send("GET", url);
  }

  post(path, body) {
    this.commands.push(curl(address(path), `--json ${quoted(JSON.stringify(body))}`));
    return this.#send("POST", address(path), JSON.stringify(body));
  }

  upload(path, query, file) {
    const url = address(path, query);
    this.commands.push(curl(url, `--data-binary ${quoted(`@./${file.name}`)}`));
    return this.#send("POST", url, file, ({ loaded, total }) => {
      this.onProgress(loaded < total ? `Sending the file: ${Math.floor((100 * loaded) / total)}%` : "Reading the file");
    });
  }

  /** The same answer as `post`, through a job, which reports progress and has a longer deadline. */
  async postAsJob(path, operation, body) {
    this.commands.push(curl(address(path), `--json ${quoted(JSON.stringify(body))}`));
    // Not cancellable, or a job could be queued without our learning the id that stops it.
    let job = await send("POST", address("v1/jobs"), JSON.stringify({ [operation]: body }));
    const url = address(`v1/jobs/${job.id}`);
    try {
      while (job.state === "queued" || job.state === "running") {
        this.onProgress(describe(job));
        await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
        job = await this.#send("GET", url);
      }
      return (await this.#send("GET", `${url}/result`))[operation];
    } finally {
      send("DELETE", url).catch(() => {}); // One that stays expires by itself.
    }
  }

  #send(method, url, body, onUpload) {
    return send(method, url, body, this.signal, onUpload);
  }
}

function describe({ state, progress }) {
  if (!progress) return state === "queued" ? "Waiting in the queue" : "Starting";
  const stage = progress.stage[0].toUpperCase() + progress.stage.slice(1);
  return progress.iteration == null ? stage : `${stage}, iteration ${progress.iteration}`;
}

function address(path, query = {}) {
  const url = new URL(path, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) url.searchParams.append(name, value);
  }
  return url.href;
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curl(url, data) {
  const authorization = key.get() && '-H "Authorization: Bearer $API_KEY"';
  return [`curl ${quoted(url)}`, authorization, data].filter(Boolean).join(" \\\n  ");
}

// XMLHttpRequest, because fetch does not report an upload's progress.
function send(method, url, body, signal, onUpload) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "json";
    request.setRequestHeader("Content-Type", body instanceof Blob ? "application/octet-stream" : "application/json");
    if (key.get()) request.setRequestHeader("Authorization", `Bearer ${key.get()}`);
    if (onUpload) request.upload.onprogress = onUpload;
    signal?.addEventListener("abort", () => request.abort());
    request.onabort = () => reject(signal.reason);
    request.onerror = () => reject(new Problem({ detail: "The service did not answer. Check that it is running." }));
    request.onload = () => {
      const { status, response } = request;
      if (status === 200 && response) resolve(response);
      else reject(new Problem({ status, detail: `The reply, with status ${status}, could not be read.`, ...response }));
    };
    request.send(body);
  });
}
