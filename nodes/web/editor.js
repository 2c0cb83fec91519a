// What a schema cannot ask of the editor. Every node runs the same without this file.

import { app } from "../../scripts/app.js"

const CATEGORY = "frequency guidance"
const [SAVE, LOAD] = ["FrequencySaveTrajectory", "FrequencyLoadTrajectory"]
const PREVIEW = "FrequencyBandPreview"
const BAND_THAT_USES = { above: "custom", up_to: "custom", radius: "style" }

const widget = (node, name) => node.widgets?.find(w => w.name === name)

/** The nodes of a type in the open workflow and its subgraphs. */
const nodesOf = type =>
  [app.rootGraph, ...app.rootGraph.subgraphs.values()].flatMap(g => g.findNodesByType(type))

/** Run `action` after whatever `owner[hook]` already does. */
function after(owner, hook, action) {
  const earlier = owner[hook]
  owner[hook] = function (...values) {
    const result = earlier?.apply(this, values)
    action(...values)
    return result
  }
}

/** Front end 1.32 ignores the schema's "fixed". A loaded workflow sets its own value later. */
function fixSeed(node) {
  for (const control of widget(node, "seed")?.linkedWidgets ?? []) control.value = "fixed"
}

/** Grey out the settings that the chosen band ignores. A linked band may be any. */
function followBand(node) {
  const band = widget(node, "band")
  if (!band) return
  const update = () => {
    const linked = node.inputs.some(input => input.name === "band" && input.link != null)
    for (const setting of node.widgets.filter(w => w.name in BAND_THAT_USES))
      setting.disabled = !linked && band.value !== BAND_THAT_USES[setting.name]
  }
  after(band, "callback", update)
  for (const hook of ["onAdded", "onConfigure", "onConnectionsChange"]) after(node, hook, update)
}

/** A line of plain text on a node, which is no part of the workflow or the prompt. */
function addLabel(node) {
  const label = document.createElement("div")
  label.style.cssText = `font: 12px sans-serif; color: var(--input-text); user-select: text;
    white-space: pre-line; overflow-wrap: anywhere; overflow-y: auto`
  const options = { serialize: false, hideOnZoom: false, getMinHeight: () => 50 }
  node.addDOMWidget("label", "frequency-label", label, options).serialize = false
  return label
}

function showSavedName(node) {
  const label = addLabel(node)
  after(node, "onExecuted", output => {
    label.textContent = output?.text?.join("\n") ?? ""
    nodesOf(LOAD).forEach(loader => loader.listFiles())
  })
}

/** The editor lists a node's choices once, when the page loads, so it would miss later saves. */
function describeFiles(node) {
  const [file, label] = [widget(node, "file"), addLabel(node)]
  let details = {}
  const describe = () => (label.textContent = details[file.value] ?? "")
  node.listFiles = async () => {
    const reply = await app.api.fetchApi(`/object_info/${LOAD}`)
    const [, listed] = (await reply.json())[LOAD].input.required.file
    details = listed.details
    file.options.values = listed.options
    file.value ||= listed.options[0]
    describe()
    node.setDirtyCanvas(true)
  }
  after(file, "callback", describe)
  after(node, "onAdded", node.listFiles)
}

/** Show a node's output. Its id is like "3:2" within a subgraph. */
function showOutput(id, output) {
  const path = String(id).split(":")
  const graph = path.slice(0, -1).reduce((g, step) => g?.getNodeById(step)?.subgraph, app.rootGraph)
  const node = graph?.getNodeById(path.at(-1))
  if (node?.constructor.nodeData?.category !== CATEGORY) return
  const key = graph === app.rootGraph ? node.id : `${graph.id}:${node.id}`
  app.nodeOutputs = { ...app.nodeOutputs, [key]: output }
  node.onExecuted?.(output)
  node.setDirtyCanvas(true)
}

/** Front end 1.62 drops the outputs of a job that ends before its queueing is acknowledged. Such a
 * job belongs to the tab that was queueing when it started, and ids repeat across tabs. */
function catchQuickJobs(api) {
  const openTab = () => app.extensionManager.workflow.activeWorkflow
  let [queueing, quick] = [null, null]
  api.addEventListener("promptQueueing", () => (queueing = openTab()))
  api.addEventListener("promptQueued", () => (queueing = null))
  api.addEventListener("execution_start", ({ detail }) => (quick = [detail.prompt_id, queueing]))
  api.addEventListener("executed", ({ detail }) => {
    if (quick?.[0] === detail.prompt_id && quick[1] === openTab())
      showOutput(detail.display_node ?? detail.node, detail.output)
  })
}

app.registerExtension({
  name: "FrequencyGuidedDiffusion.Editor",
  setup: () => catchQuickJobs(app.api),
  nodeCreated(node) {
    if (node.constructor.nodeData?.category !== CATEGORY) return
    fixSeed(node)
    followBand(node)
    if (node.comfyClass === SAVE) showSavedName(node)
    if (node.comfyClass === LOAD) describeFiles(node)
    if (node.comfyClass === PREVIEW) node.setSize([720, node.size[1] + 280])
  },
})
