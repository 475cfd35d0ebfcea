// Streams one answer with each provider's official client, and prints what the client made of it.
// Usage: node stream.js URL KEY
/* eslint-env node */
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';

const [url, apiKey] = process.argv.slice(2);
const request = {model: 'mock', max_tokens: 50, messages: [{role: 'user', content: 'Hello'}]};

async function askOpenAi() {
  const chunks = await new OpenAI({baseURL: `${url}/v1`, apiKey}).chat.completions.create({...request, stream: true});
  let text = '';
  for await (const {choices} of chunks) text += choices.map((choice) => choice.delta.content || '').join('');
  return text;
}

const askAnthropic = () => new Anthropic({baseURL: url, apiKey}).messages.stream(request).finalText();

async function report(ask, client) {
  const refusal = (error) => error instanceof client.RateLimitError ? `limited for ${error.headers.get('retry-after')}` : error;
  console.log(await ask().catch(refusal));
}

report(askOpenAi, OpenAI).then(() => report(askAnthropic, Anthropic));
