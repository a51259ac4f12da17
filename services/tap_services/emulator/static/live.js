// Polls the emulator, and shows what it says.
import { ask } from "./api.js";
import { showControls } from "./controls.js";
import { drawCurves, drawHistory } from "./plots.js";

const REFRESH_MS = 500;
const NEAR_MISS_DB = 1;

function number(value, digits = 0, unit = "") {
  if (value == null) return "–";
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }).replace("-", "−") + unit;
}

// Text that is the same is left alone, so that a screen reader does not say it again.
function write(id, text, tone = "") {
  const element = document.getElementById(id);
  if (element.textContent !== text) element.textContent = text;
  element.dataset.tone = tone;
}

function gain(bits, paperBits, isTracked) {
  if (!bits || !paperBits) return [""];
  const times = Math.max(paperBits / bits, bits / paperBits);
  const isFewer = bits < paperBits;
  const claim = `${number(times, times < 10 ? 1 : 0)}× ${isFewer ? "fewer" : "more"} than the paper's ${number(paperBits)}`;
  return [isTracked ? `Tracked: ${claim}` : claim, isFewer ? "good" : "fair"];
}

function verdict(nmseDb, targetDb) {
  if (nmseDb == null) return [""];
  if (targetDb == null) return ["No target"];
  const [target, missDb] = [`the target of ${number(targetDb, targetDb % 1 ? 1 : 0, " dB")}`, nmseDb - targetDb];
  if (missDb < 0.05) return [`Meets ${target}`, "good"];
  return [`${number(missDb, 1, " dB")} short of ${target}`, missDb < NEAR_MISS_DB ? "fair" : "bad"];
}

function showScores({ recent, history, counts, controls }) {
  for (const [name, count] of Object.entries(counts)) write(name, number(count));
  if (!recent) return;
  write("bits", number(recent.bits));
  write("gain", ...gain(recent.bits, history.paper_bits.at(-1), controls.track));
  write("nmse_db", number(recent.nmse_db, 1, " dB"));
  write("verdict", ...verdict(recent.nmse_db, history.target_db.at(-1)));
  write("latency_ms", number(recent.latency_ms, 1, " ms"));
  for (const [users, { feedback, perfect }] of Object.entries(recent.spectral_efficiency)) {
    write(users, number(perfect ? (100 * feedback) / perfect : null, 1, "%"));
  }
}

function showState(whyStale, isUnheard) {
  write("stale", whyStale ? `${whyStale} The figures below are stale.` : "");
  write("state", ...(whyStale ? ["Stale", "bad"] : ["Live", "good"]));
  if (whyStale) for (const claim of ["gain", "verdict"]) write(claim, "");
  document.getElementById("stale").hidden = !whyStale;
  document.body.classList.toggle("stale", Boolean(whyStale));
  document.body.classList.toggle("unheard", isUnheard);
}

async function refresh() {
  const askedAt = performance.now();
  const view = await ask("v1/view").catch((error) => showState(error.message, true));
  setTimeout(refresh, REFRESH_MS);
  if (!view) return;
  showControls(view.controls, askedAt);
  write("calibration", view.controls.calibrate ? (view.calibration ?? "The BS is learning its radio from passing UEs…") : "");
  showScores(view);
  showState(view.stale, false);
  drawHistory(view.history);
  document.getElementById("first_ue").classList.toggle("stale", !view.curves);
  if (view.curves && !view.stale) drawCurves(view.curves);
}

refresh();
