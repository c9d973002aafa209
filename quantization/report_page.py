"""The text and style of the report."""

from string import Template

PAGE = Template("""\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Quantization error of $quantized</title>
<style>
:root { color-scheme: light dark; --ink: #1c2430; --faint: #5d6878; --rule: #d9dee6; --paper: #fff;
        --bar: #7fa3cf; --worst: #d1522f; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e8ee; --faint: #9aa5b4; --rule: #39414d; --paper: #171b21; --bar: #4f77a8;
          --worst: #ee7b59; }
}
body { max-width: 960px; margin: 2rem auto; padding: 0 1rem;
       font: 15px/1.45 system-ui, sans-serif;
       color: var(--ink); background: var(--paper); }
h1 { font-size: 1.5rem; margin-bottom: 0; }
h2 { font-size: 1.15rem; margin: 2rem 0 0; }
h3 { font-size: .9rem; margin: 0; }
h1, h3, p, .name, .figures div { overflow-wrap: anywhere; }
p, figcaption, .op { color: var(--faint); }
p { margin: .3rem 0 .8rem; }
.figures { display: flex; flex-wrap: wrap; gap: .5rem 2.5rem; }
.figures b { display: block; font-size: 1.6rem; }
.cards { display: grid;
         grid-template-columns: repeat(auto-fill, minmax(min(100%, 22rem), 1fr)); gap: 1rem; }
section { border: 1px solid var(--rule); border-radius: 6px; padding: .8rem; }
figure { margin: .5rem 0 0; }
figcaption { font-size: .8rem; }
svg { display: block; width: 100%; }
.bar { fill: var(--bar); }
.worst { fill: var(--worst); }
.grid { stroke: var(--rule); }
.limit { stroke: var(--ink); stroke-dasharray: 4 3; }
.total { fill: none; stroke: var(--ink); stroke-width: 1.5; pointer-events: none; }
.tick { fill: var(--faint); font-size: 12px; }
.rank { fill: var(--worst); font-size: 12px; font-weight: bold; }
.scrolls { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: .85rem;
        font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .5rem; border-bottom: 1px solid var(--rule); text-align: right; }
.name, .op { text-align: left; }
td.name { min-width: 12rem; }
</style>
</head>
<body>
<h1>Quantization error of $quantized</h1>
<p>Against $original, on $samples sample(s).$left_float</p>
<div class="figures">$figures</div>

<h2>Error along the network</h2>
<p>Signal-to-noise ratio, with more error higher up. A bar is the error that a layer adds alone,
given the float model's inputs. The line is the error so far in the whole quantized model.</p>
$plot

<h2>The layers that add the most</h2>
<p>The values that reach each of their quantizers, counted on a logarithmic scale. Dashed lines are
the ends of the range. Red bars beyond them are clipped;
a long thin tail within them wastes steps.</p>
<div class="cards">
$worst
</div>

<h2>All layers</h2>
<div class="scrolls">
<table>
<thead><tr><th>Rank<th class=name>Layer<th class=op>Op<th>SNR alone, dB
<th>Error alone<th>Clipped<th>SNR so far, dB</thead>
<tbody>
$rows
</tbody>
</table>
</div>
</body>
</html>
""")
