"""Draw docs/speed.svg from the latency tables of results.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).resolve().parent.parent / "docs"
RESULTS = Path(__file__).with_name("results.md")
ROW = re.compile(r"^\| (\S+\.(?:qdq|dyn)) \| ([12]) \|.*\| ([\d.]+) \|$", re.MULTILINE)


def main() -> None:
    sections = re.split(r"^### ", RESULTS.read_text(), flags=re.MULTILINE)[1:]
    tables = {each.partition("\n")[0]: rows for each in sections if (rows := ROW.findall(each))}
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "qnnc"}
    figure, panels = plt.subplots(
        1, len(tables), sharex=True, sharey=True, figsize=(9, 4), layout="constrained"
    )
    for panel, (title, rows) in zip(panels, tables.items(), strict=True):
        models = list(dict.fromkeys(model for model, _, _ in rows))
        for threads, shift, label in (("1", -0.2, "1 thread"), ("2", 0.2, "2 threads")):
            ratios = [float(ratio) for _, count, ratio in rows if count == threads]
            bars = panel.barh(np.arange(len(models)) + shift, ratios, 0.38, label=label)
            panel.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=title, yticks=range(len(models)), yticklabels=models)
        panel.margins(x=0.12)
    panels[0].invert_yaxis()
    panels[-1].legend(loc="lower right")
    figure.supxlabel("qnnc's speed, as a multiple of the fastest of ONNX Runtime and OpenVINO")
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
