// Takes a session through a plan, a message and its completion with Jules's own SDK, and prints what the SDK saw.
// Usage: jules.mjs SDK_MODULE BASE_URL

const [sdk, baseUrl] = process.argv.slice(2);
const { jules } = await import(sdk);
const client = jules.with({ baseUrl, config: { pollingIntervalMs: 50 } });

const source = { github: "acme/calc", baseBranch: "main" };
const session = await client.session({ prompt: "Fix add", title: "From the SDK", source, autoPr: false });
await session.waitFor("awaitingPlanApproval");
await session.approve();
await session.send("Use plus");

const activities = [];
for await (const activity of session.stream()) {
  activities.push(activity);
  if (activity.type === "sessionCompleted") break;
}
const { state } = await session.result();
await session.archive();

console.log(
  JSON.stringify({
    state,
    activities: activities.map((activity) => activity.type),
    patches: activities.flatMap((activity) => activity.artifacts).map((artifact) => artifact.gitPatch),
    titles: (await client.sessions().all()).map((listed) => listed.title),
  }),
);
