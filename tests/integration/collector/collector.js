// Takes OTLP over gRPC and over HTTP, decodes it with OpenTelemetry's own schema, and prints each span as a line of JSON.
// Usage: node collector.js GRPC_PORT HTTP_PORT
/* eslint-env node */

const http = require('http');
const http2 = require('http2');
const {opentelemetry} = require('@opentelemetry/otlp-transformer/build/src/generated/root');

const {ExportTraceServiceRequest} = opentelemetry.proto.collector.trace.v1;
const GRPC_PREFIX_SIZE = 5;

const byName = (attributes = []) => Object.fromEntries(attributes.map(({key, value}) => [key, Object.values(value)[0]]));
const hex = (bytes = []) => Buffer.from(bytes).toString('hex');

function print(bytes, token) {
  const request = ExportTraceServiceRequest.toObject(ExportTraceServiceRequest.decode(bytes), {longs: Number});
  for (const {resource, scopeSpans} of request.resourceSpans) {
    for (const span of scopeSpans[0].spans) {
      const ids = {traceId: hex(span.traceId), spanId: hex(span.spanId), parentSpanId: hex(span.parentSpanId)};
      const age = Date.now() / 1e3 - span.startTimeUnixNano / 1e9;
      const isTimely = span.startTimeUnixNano <= span.endTimeUnixNano && age > -1 && age < 60;
      console.log(JSON.stringify({...span, ...ids, token, isTimely, attributes: byName(span.attributes), resource: byName(resource.attributes)}));
    }
  }
}

function readAll(stream, then) {
  const pieces = [];
  stream.on('data', (piece) => pieces.push(piece)).on('end', () => then(Buffer.concat(pieces)));
}

http2.createServer().on('stream', (stream, headers) => readAll(stream, (body) => {
  const isExport = headers[':path'] === '/opentelemetry.proto.collector.trace.v1.TraceService/Export' &&
    headers['content-type'] === 'application/grpc' && body.readUInt32BE(1) === body.length - GRPC_PREFIX_SIZE;
  const isAllowed = isExport && headers['x-token'] !== 'wrong';
  if (isAllowed) print(body.subarray(GRPC_PREFIX_SIZE), headers['x-token']);
  stream.respond({':status': 200, 'content-type': 'application/grpc'}, {waitForTrailers: true});
  stream.on('wantTrailers', () => stream.sendTrailers({'grpc-status': isAllowed ? '0' : '16'}));
  stream.end(Buffer.alloc(GRPC_PREFIX_SIZE));
})).listen(process.argv[2], '127.0.0.1');

http.createServer((request, response) => readAll(request, (body) => {
  print(body, request.headers['x-token']);
  response.end();
})).listen(process.argv[3], '127.0.0.1');
