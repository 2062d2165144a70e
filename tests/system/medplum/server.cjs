// A FHIR R4 server in memory: Medplum's own router and validator, behind HTTP. Its argument is the port.
const http = require("node:http");
const core = require("@medplum/core");
const { readJson } = require("@medplum/definitions");
const { FhirRouter, MemoryRepository } = require("@medplum/fhir-router");

core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-types.json"));
core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-resources.json"));
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const router = new FhirRouter();
const repository = new MemoryRepository();

// Medplum resolves conditional references in its server, which is not on npm, and not in its router.
async function resolveSubject(resource) {
  if (resource.subject?.reference?.includes("?")) {
    const found = await repository.searchResources(core.parseSearchRequest(resource.subject.reference));
    if (found.length !== 1) {
      throw new core.OperationOutcomeError(core.notFound);
    }
    resource.subject.reference = core.getReferenceString(found[0]);
  }
}

async function answer(request, text) {
  if (request.url === "/fhir/metadata") {
    return [200, { resourceType: "CapabilityStatement", fhirVersion: "4.0.1" }];
  }
  const body = text ? JSON.parse(text) : undefined;
  if (body) {
    core.validateResource(body); // against R4's structure definitions and their invariants
    await Promise.all((body.entry ?? []).map((entry) => resolveSubject(entry.resource)));
  }
  const { method, headers } = request;
  const url = request.url.replace(/^\/fhir\/?/, "");
  const routed = { method, url, pathname: "", body, params: {}, query: {}, headers, config: { transactions: true } };
  const [outcome, resource] = await router.handleRequest(routed, repository);
  return [core.getStatus(outcome), resource ?? outcome];
}

http
  .createServer(async (request, response) => {
    const text = Buffer.concat(await request.toArray()).toString();
    const [status, resource] = await answer(request, text).catch((error) => [400, core.normalizeOperationOutcome(error)]);
    response.writeHead(status, { "Content-Type": "application/fhir+json" });
    response.end(JSON.stringify(resource));
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
