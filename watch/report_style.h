#pragma once

namespace sluice {

// The CSS that is embedded in the page that `sluice report` writes.
inline constexpr auto kReportStyle = R"(
:root { color-scheme: light dark; --rule: #8884; --quiet: #7a7f87; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1400px; margin: 24px auto; padding: 0 20px; }
h1 { font-size: 24px; } h2 { font-size: 18px; margin-top: 32px; }
table { border-collapse: collapse; display: block; overflow-x: auto; }
th, td { text-align: left; vertical-align: top; padding: 5px 22px 5px 0; border-bottom: 1px solid var(--rule); }
th { font-weight: 600; white-space: nowrap; }
pre { font: 13px/1.6 ui-monospace, monospace; margin: 0; white-space: pre-wrap; overflow-wrap: anywhere;
      max-height: 24em; overflow-y: auto; }
summary { cursor: pointer; padding: 5px 0; }
.samples { margin: 0 0 14px 18px; } .samples td { width: 100%; }
.group { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(310px, 100%), 1fr)); gap: 10px;
         margin: 0 0 18px 18px; }
article { border: 1px solid var(--rule); border-radius: 6px; padding: 8px 10px; }
.scores { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: 0 12px; font-size: 13px; margin: 0 0 6px;
          padding-bottom: 6px; border-bottom: 1px solid var(--rule); overflow-wrap: anywhere; }
.scores dt { color: var(--quiet); } .scores dd { margin: 0; max-height: 6em; overflow-y: auto; }
.error { color: #cc4778; }
.diagnosis { border-left: 4px solid #e8702a; padding: 2px 12px; max-width: 60em; }
.conversation { display: grid; grid-template-columns: 6em minmax(0, 1fr); gap: 4px 8px; margin: 0; }
.conversation dd { margin: 0; } .conversation dt, .thought, .branch { opacity: .65; }
.thought { font-style: italic; } .call { font-weight: 600; } .branch { margin: 8px 0 4px; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(400px, 100%), 1fr));
          gap: 18px 24px; margin-top: 28px; }
figure { margin: 0; } figcaption { font-weight: 600; }
line { stroke: var(--rule); }
text { font-size: 12px; fill: var(--quiet); text-anchor: middle; }
text.y { text-anchor: end; dominant-baseline: middle; }
polyline { fill: none; stroke: var(--c); stroke-width: 1.6; stroke-linejoin: round; }
polygon { fill: var(--c); opacity: .18; } circle { fill: var(--c); }
.key { display: inline-block; width: 22px; margin: 0 8px 4px 0; border-top: 3px solid var(--c); }
.d1 polyline { stroke-dasharray: 6 3; } .key.d1 { border-top-style: dashed; }
.d2 polyline { stroke-dasharray: 2 2; } .key.d2 { border-top-style: dotted; }
.c0 { --c: #2f7ed8; } .c1 { --c: #e8702a; } .c2 { --c: #2aa06b; } .c3 { --c: #cc4778; }
.c4 { --c: #8f6bd1; } .c5 { --c: #b89a00; } .c6 { --c: #19a7b8; } .c7 { --c: #8a8f98; }
.swatch { display: inline-block; width: 10px; height: 10px; margin-right: 6px; }
.bar div { display: flex; width: clamp(60px, 100vw - 800px, 300px); height: 16px; margin-top: 3px; }
.t0 { background: #4a5fc1; } .t1 { background: #58b6a0; } .t2 { background: #e2b23c; }
.t3 { background: #b06ab3; } .t4 { background: #9aa0a8; }
)";

}  // namespace sluice
