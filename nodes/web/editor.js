// What a schema cannot ask of the editor. Every node runs the same without this file.

import { app } from "../../scripts/app.js"

const CATEGORY = "frequency guidance"
const STARTER = "Frequency Translate"
const SAVE = "FrequencySaveTrajectory"
const BAND_THAT_USES = { above: "custom", up_to: "custom", radius: "style" }

const widget = (node, name) => node.widgets?.find(w => w.name === name)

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

/** The names are plain text, and no part of the workflow or the prompt. */
function showSavedName(node) {
  const label = document.createElement("div")
  label.style.cssText = `font: 12px sans-serif; color: var(--input-text); user-select: text;
    white-space: pre-line; overflow-wrap: anywhere; overflow-y: auto`
  const options = { serialize: false, hideOnZoom: false, getMinHeight: () => 50 }
  node.addDOMWidget("saved", "frequency-saved-name", label, options).serialize = false
  after(node, "onExecuted", output => (label.textContent = output?.text?.join("\n") ?? ""))
}

/** Front end 1.62 drops the outputs of a job that ends before its queueing is acknowledged, as a
 * save of a cached inversion often does. */
function catchQuickSaves({ detail }) {
  const node = app.graph.getNodeById(detail.node)
  if (node?.comfyClass === SAVE) node.onExecuted(detail.output)
}

/** The server lists templates in the disk's order, which no file name controls, and the editor
 * keeps that order. Other packs' lists pass through untouched. */
function listStarterFirst(api) {
  const list = api.getWorkflowTemplates.bind(api)
  api.getWorkflowTemplates = async (...values) => {
    const packs = await list(...values)
    const ours = Object.values(packs).find(names => names.includes(STARTER))
    ours?.sort((a, b) => (b === STARTER) - (a === STARTER) || a.localeCompare(b))
    return packs
  }
}

app.registerExtension({
  name: "FrequencyGuidedDiffusion.Editor",
  init: () => listStarterFirst(app.api),
  setup: () => app.api.addEventListener("executed", catchQuickSaves),
  nodeCreated(node) {
    if (node.constructor.nodeData?.category !== CATEGORY) return
    fixSeed(node)
    followBand(node)
    if (node.comfyClass === SAVE) showSavedName(node)
  },
})
