"""The command that demonstrates denoising without any input."""

import itertools
import time
from pathlib import Path

import click

import lfgmm
from lfgmm.cli import options

SEED = 18
SIGMA = 25 / 255


@click.command(epilog=options.format_examples("demo", "demo before_after.png"))
@click.argument("picture", type=options.PATH, required=False)
@options.overwrite
def demo(picture: Path | None, overwrite: bool) -> None:
    """Render a scene, add noise, and restore it.

    The before/after PICTURE is by default demo.png, or else demo-2.png, demo-3.png and so on.
    """
    import numpy as np

    from lfgmm.cli.files import check_figure_output

    if picture is None:
        paths = (Path(f"demo-{n}.png" if n > 1 else "demo.png") for n in itertools.count(1))
        picture = next(path for path in paths if overwrite or not path.exists())
    check_figure_output(picture, overwrite)
    truth = lfgmm.scenes.render((5, 5), (256, 256), gloss=0.03, rng=SEED).views
    noisy = np.random.default_rng(SEED).normal(truth, SIGMA).clip(0, 1)
    click.echo(f"Rendered 5x5 views of 256x256, and added noise of {SIGMA * 255:.0f}/255.")
    start_time = time.perf_counter()
    noise = lfgmm.estimate_noise(noisy)
    restored = lfgmm.denoise(noisy, noise)
    seconds = time.perf_counter() - start_time
    click.echo(
        f"Measured noise of {float(noise) * 255:.1f}/255, and removed it in {seconds:.1f} s."
    )
    panels = {}
    for label, lf in {"noisy": noisy, "restored": restored}.items():
        psnr = lfgmm.metrics.psnr(lf, truth)
        click.echo(f"  {label:<9}PSNR {psnr:.1f} dB")
        panels[f"{label}, {psnr:.1f} dB"] = lf
    figure = lfgmm.pictures.side_by_side(panels | {"truth": truth})
    lfgmm.save(picture, figure, overwrite=overwrite)
    click.echo(f"Wrote {picture}")
