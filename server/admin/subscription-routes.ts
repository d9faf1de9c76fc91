import { Readable } from 'node:stream';
import * as z from 'zod';
import type { Base } from '../base.ts';
import {
  MAX_REFERENCE_LENGTH,
  STATUSES,
  type Status,
  type Subscription,
} from '../subscriptions/subscription.ts';
import { noSuchSubscription, Subscriptions, type Issued, type Term } from '../subscriptions/subscriptions.ts';
import { SubscriptionView, viewOf } from '../subscriptions/view.ts';
import { IdempotencyHeader as headers, Refused, repeatable, subscriptionAt, type AdminApi } from './api.ts';

const PATH = '/v1/subscriptions';
const params = z.object({ id: z.string() });
const TermFields = z.strictObject({
  until: z.iso
    .datetime({ offset: true })
    .nullable()
    .optional()
    .describe('When it runs out, or null for never.'),
  days: z.int().min(1).max(36_600).optional().describe('Days to add, in place of until.'),
});
const NewFields = TermFields.extend({
  reference: z
    .string()
    .min(1)
    .max(MAX_REFERENCE_LENGTH)
    .optional()
    .describe('Your own unique name for the subscriber.'),
});
const Extension = TermFields.refine(
  (term) => 'until' in term !== 'days' in term,
  'Give either until or days.',
);

const One = z.object({ subscription: SubscriptionView });
const WithCode = One.extend({ code: z.string().describe('What the reader types to subscribe.') });
const Many = z.object({ subscriptions: z.array(SubscriptionView) });

function termOf({ until, days }: z.infer<typeof TermFields>): Term {
  return { until: until ? Date.parse(until) : undefined, days };
}

export function addSubscriptionRoutes(api: AdminApi, base: Base): void {
  const subscriptions = new Subscriptions(base);
  const one = (subscription: Subscription | undefined): z.infer<typeof One> => {
    if (!subscription) throw noSuchSubscription();
    return { subscription: viewOf(subscription, base.clock()) };
  };
  const withCode = ({ subscription, code }: Issued): z.infer<typeof WithCode> => ({
    ...one(subscription),
    code,
  });
  const response = { 200: One, default: Refused };

  /** Nothing is sent before the store has answered once, so that an outage is still a refusal. */
  async function* listing(status: Status | undefined): AsyncIterable<string> {
    const opening = '{"subscriptions":[';
    let count = 0;
    for await (const subscription of subscriptions.list()) {
      const view = viewOf(subscription, base.clock());
      if (!status || view.status === status) yield (count++ === 0 ? opening : ',') + JSON.stringify(view);
    }
    yield `${count === 0 ? opening : ''}]}`;
  }

  api.post(
    PATH,
    {
      schema: {
        operationId: 'createSubscription',
        summary: 'Create a subscription',
        headers,
        body: NewFields,
        response: { 201: WithCode, default: Refused },
      },
    },
    async (request, reply) => {
      const fields = {
        reference: request.body.reference,
        ...termOf(request.body),
        ...(await repeatable(base, request)),
      };
      return reply.code(201).send(withCode(await subscriptions.create(fields)));
    },
  );

  api.get(
    PATH,
    {
      schema: {
        operationId: 'listSubscriptions',
        summary: 'List subscriptions, as one stream in no order',
        querystring: z.strictObject({ status: z.enum(STATUSES).optional() }),
        response: { 200: Many, default: Refused },
      },
    },
    (request, reply) => {
      // A stream passes the schema by.
      const stream = Readable.from(listing(request.query.status), { objectMode: false });
      void reply.type('application/json').send(stream as never);
    },
  );

  api.post(
    `${PATH}/find`,
    {
      schema: {
        operationId: 'findSubscription',
        summary: 'Find a subscription by its id, reference or code',
        body: z.strictObject({ name: z.string().max(MAX_REFERENCE_LENGTH) }),
        response,
      },
    },
    async (request) => one(await subscriptions.find(request.body.name)),
  );

  api.get(
    `${PATH}/:id`,
    { schema: { operationId: 'getSubscription', summary: 'Read a subscription', params, response } },
    async (request) => one(await subscriptionAt(base, request.params.id)),
  );

  api.post(
    `${PATH}/:id/extend`,
    {
      schema: {
        operationId: 'extendSubscription',
        summary: 'Set a new end, reviving the subscription if it has ended',
        params,
        headers,
        body: Extension,
        response,
      },
    },
    async (request) =>
      one(
        await subscriptions.extend(request.params.id, {
          ...termOf(request.body),
          ...(await repeatable(base, request)),
        }),
      ),
  );

  api.post(
    `${PATH}/:id/end`,
    {
      schema: {
        operationId: 'endSubscription',
        summary: 'Issue no more credentials',
        params,
        headers,
        response,
      },
    },
    async (request) => one(await subscriptions.end(request.params.id, await repeatable(base, request))),
  );

  api.post(
    `${PATH}/:id/code`,
    {
      schema: {
        operationId: 'replaceCode',
        summary: 'Replace a lost or leaked code',
        params,
        headers,
        response: { 200: WithCode, default: Refused },
      },
    },
    async (request) =>
      withCode(await subscriptions.replaceCode(request.params.id, await repeatable(base, request))),
  );
}
