// The plots. None zooms or pans, so a swipe scrolls the page.
const HISTORY_S = 60;
const PROFILE_FLOOR_DB = -45;

const style = getComputedStyle(document.body);
const colour = (name) => style.getPropertyValue(`--${name}`);

function line(name, x, y, tone, width = 2, dash = "solid") {
  return { name, x, y, mode: "lines", line: { color: colour(tone), width, dash } };
}

function plot(id, traces, xaxis, yaxis, shapes = []) {
  const axis = { fixedrange: true, zeroline: false, gridcolor: colour("rule"), automargin: true, ticklabelstandoff: 4 };
  const layout = {
    margin: { l: 36, r: 8, t: 28, b: 26 },
    font: { family: style.fontFamily, color: colour("muted"), size: 11 },
    showlegend: true,
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    shapes,
  };
  Plotly.react(id, traces, layout, { staticPlot: true, responsive: true });
}

// A mark wherever a calibration came into force.
function calibrationMarks(time_s, calibrated) {
  const label = { text: "calibrated", textposition: "middle", textangle: 0, xanchor: "left", padding: 4, font: { color: colour("good") } };
  const mark = { type: "line", yref: "paper", y0: 0, y1: 1, line: { color: colour("good"), width: 1, dash: "dot" }, label };
  return time_s.filter((_, point) => calibrated[point] === false && calibrated[point + 1]).map((x) => ({ ...mark, x0: x, x1: x }));
}

export function drawHistory({ time_s, bits, paper_bits, nmse_db, target_db, calibrated }) {
  const ago = { range: [Math.min(-HISTORY_S, time_s.at(-12) ?? 0), 0], ticksuffix: " s", showgrid: false };
  const decades = [...bits, ...paper_bits].filter(Boolean).map(Math.log10);
  const sizes = { type: "log", dtick: 1, tickformat: ",d", range: [Math.min(1, ...decades) - 0.1, Math.max(3, ...decades) + 0.3] };
  const rivals = [line("TAP", time_s, bits, "feedback", 2.5), line("the paper's payload", time_s, paper_bits, "rival")];
  plot("bits_history", rivals, ago, sizes, calibrationMarks(time_s, calibrated));
  const errors = { ticksuffix: " dB", range: [Math.min(...nmse_db, ...target_db, -20) - 5, Math.max(...nmse_db, 0) + 1] };
  plot("nmse_history", [line("NMSE", time_s, nmse_db, "feedback", 2.5), line("target", time_s, target_db, "ink", 1, "dash")], ago, errors);
}

export function drawCurves(c) {
  const channels = [line("true", c.frequency_mhz, c.true_db, "truth", 4), line("at the BS", c.frequency_mhz, c.rebuilt_db, "feedback")];
  plot("channel", channels, { ticksuffix: " MHz", dtick: 5 }, { ticksuffix: " dB", range: [-20, 10] });

  const stems = { type: "data", symmetric: false, arrayminus: c.tap_db.map((db) => db - PROFILE_FLOOR_DB), array: [], width: 0, thickness: 1 };
  const taps = { name: "taps reported", x: c.tap_ns, y: c.tap_db, mode: "markers", marker: { color: colour("feedback"), size: 7 }, error_y: stems };
  const profile = line("true", c.delay_ns, c.profile_db, "truth");
  plot("delays", [profile, taps], { ticksuffix: " ns", nticks: 5, range: [c.delay_ns[0], c.delay_ns.at(-1)] }, { ticksuffix: " dB", range: [PROFILE_FLOOR_DB, 6] });

  const beams = [line("perfect CSI", c.angle_deg, c.perfect_beam_db, "truth", 4), line("feedback", c.angle_deg, c.beam_db, "feedback")];
  plot("beam", beams, { ticksuffix: "°", dtick: 45 }, { ticksuffix: " dB", range: [-30, 2] });
}
