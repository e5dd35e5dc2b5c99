"""This module paints the urinary tract from the kidneys to the urethra, and the genitals."""

from dataclasses import dataclass, replace

import numpy as np

from mamip.simulate import bladder, kidneys, stomas
from mamip.simulate.body import SIDES, Body
from mamip.simulate.canvas import Canvas, wobble
from mamip.simulate.kidneys import Kidney
from mamip.simulate.real_organs import RealOrgans
from mamip.simulate.settings import Variant
from mamip.simulate.tissues import TISSUES
from mamip.simulate.uptake import Uptake

HotOrgan = tuple[np.ndarray, np.ndarray]
"""A hot organ is given by its centre and its radii, and is hot enough to have a cold halo."""


@dataclass(eq=False)
class UrinaryTract:
    """A urinary tract paints one patient's kidneys, ureters, bladder and urethra on a canvas."""

    canvas: Canvas
    body: Body
    uptake: Uptake
    real: RealOrgans | None
    broken: bool
    """If this is true, the ureters are empty but for a few hot stretches."""

    def paint(self) -> list[HotOrgan]:
        """Paint the whole tract with the patient's variants, and return its hot organs."""
        canvas, body, patient, rng = self.canvas, self.body, self.body.patient, self.body.rng
        radii = np.array([33, 34, 25]) * rng.lognormal(0, 0.22) * rng.lognormal(0, 0.12, 3)
        center = body.from_reference((0, 0, radii[2] - 25), (3, 4, 2))
        if patient.has("prostatectomy"):
            descent = np.array([0, 0, -bladder.Neck.of(patient).descent_mm])
            center += descent
            self.real = self.real and replace(self.real, bladder=self.real.bladder.shifted(descent))
        if self.real:
            center, radii = self.real.bladder.points_mm.mean(0), np.ptp(self.real.bladder.points_mm, axis=0) / 2
        hot = [(x.center_mm, x.radii_mm) for x in self._paint_kidneys(np.minimum(radii, 42) if self.real else radii)]
        if len(self._sides("nephrostomy")) == len(SIDES):  # little urine gets past two catheters
            self.uptake = replace(
                self.uptake, urine=self.uptake.urine * patient.shapes("nephrostomy", 4).uniform(0.03, 0.3)
            )
        if not patient.has("prostatectomy", "conduit", "neobladder"):
            self._paint_prostate()
        self._paint_urethra()
        texture = rng.uniform(0.02, 0.2)
        if self.real:
            self._paint_genitals()
        if patient.has("fistula"):
            with canvas.sparing(canvas.tissues == TISSUES["bone"]):
                stomas.paint_fistula(canvas, body, self.uptake.urine)
        if patient.has("conduit"):
            stomas.paint_conduit(canvas, body, self.uptake)
            return hot
        if patient.has("neobladder"):
            with canvas.sparing(canvas.tissues == TISSUES["bone"]):
                return [bladder.paint_neobladder(canvas, body, self.uptake.urine), *hot]
        if patient.has("prostatectomy"):
            bladder.paint_neck(canvas, body, self.uptake.urine)
        self._paint_bladder(center, radii, texture)
        if patient.has("diverticulum"):
            with canvas.sparing(canvas.tissues == TISSUES["bone"]):
                bladder.paint_diverticula(canvas, body, center, self.uptake.urine)
        return [(center, radii), *hot]

    def _sides(self, variant: Variant) -> tuple[int, ...]:
        """Give the sides that have a variant. A nephrostomy drains the kidneys that are obstructed."""
        if not self.body.patient.has(variant):
            return ()
        rng = self.body.patient.shapes("hydronephrosis")
        return SIDES if rng.random() < 0.3 else (int(rng.choice(SIDES)),)

    def _paint_kidneys(self, bladder_radii: np.ndarray) -> list[Kidney]:
        """Paint each kidney with its ureter. Beside a graft, the native kidneys are shrunken and make no urine."""
        canvas, body, real, rng = self.canvas, self.body, self.real, self.body.rng
        missing = rng.choice(SIDES) if rng.random() < 0.05 else 0
        drop = rng.normal(0, (0, 8, 12))
        uptake, size, has_graft = self.uptake, 1.0, body.patient.has("transplant")
        if has_graft:
            failing = body.patient.shapes("transplant", 1)
            size, cortex = failing.uniform(0.55, 0.85), uptake.kidney * failing.uniform(0.06, 0.45)
            uptake = replace(uptake, kidney=cortex, urine=uptake.blood)
        painted = []
        if real:
            kidneys.paint_real_cortex(canvas, uptake, real.kidneys.eroded(18 * (1 - size)))
            for side, center in real.kidney_centers(body).items():
                painted.append(kidneys.paint_real_pelvis(canvas, body, uptake, center, side, real.kidneys))
                if not has_graft:
                    self._drain(painted[-1], bladder_radii)
        for side in () if real else SIDES:
            if side != missing or body.patient.has("hydronephrosis", "dilated_ureter", "nephrostomy"):
                center = np.array([side * 74, 34, 235 + side * 7]) + drop + rng.normal(0, (5, 5, 9))
                painted.append(kidneys.paint_drawn_kidney(canvas, body, uptake, center, side, size))
                if not has_graft:
                    self._drain(painted[-1], bladder_radii)
        if body.patient.has("pelvic_kidney"):
            painted.append(self._paint_graft(bladder_radii))
        return [self._paint_graft(bladder_radii)] if has_graft else painted

    def _paint_graft(self, bladder_radii: np.ndarray) -> Kidney:
        """Paint a transplant, whose short ureter is sewn into the bladder's dome."""
        donor = self.real.kidneys if self.real else None
        with self.canvas.sparing(self.canvas.tissues == TISSUES["bone"]):
            graft = kidneys.paint_transplant(self.canvas, self.body, self.uptake, donor)
        pelvis = graft.reference_mm - kidneys.to_hilum(graft.side)
        mouth = self._inlet()
        if mouth is None:
            mouth = bladder_radii * (0.5 * graft.side, -0.2, 1.4) - (0, 0, 25)
        course = [pelvis, (pelvis + mouth) / 2 + (0, 10, -4), mouth]
        self._paint_ureter(self.body.path(course, 3, step_mm=4), 2.5)
        return graft

    def _inlet(self) -> np.ndarray | None:
        """Give the position in the reference body where the ureters end in bowel, if they do."""
        patient = self.body.patient
        if patient.has("conduit"):
            return stomas.conduit_inlet(patient)
        return bladder.neobladder_inlet(patient) if patient.has("neobladder") else None

    def _drain(self, kidney: Kidney, bladder_radii: np.ndarray) -> None:
        """Paint the way that one kidney's urine takes."""
        body, side, center = self.body, kidney.side, kidney.reference_mm
        course: list[np.typing.ArrayLike] = [center - kidneys.to_hilum(side), (side * 40, 6, center[2] - 55)]
        if (inlet := self._inlet()) is None:
            course += [(side * 36, -4, 135), (side * 38, 4, 92), (side * 48, 32, 50), (side * 40, 38, 18)]
            course += [(side * 0.6 * bladder_radii[0], 0.7 * bladder_radii[1], -8)]
        else:  # the left one crosses in front of the aorta
            course += [(28, -12, inlet[2] + 30), (2, -24, inlet[2] + 14), inlet] if side > 0 else [inlet]
        path = body.path(np.array(course), (4, 5, 3), step_mm=4)
        has_catheter, is_obstructed = side in self._sides("nephrostomy"), side in self._sides("hydronephrosis")
        if is_obstructed or side in self._sides("dilated_ureter"):
            rng = body.patient.shapes("hydronephrosis", 2 + side)
            # A kidney that hardly works leaves its wide pelvis cold.
            is_cold = is_obstructed and rng.random() < 0.25
            suv = rng.uniform(0.3, 2) if is_cold else self.uptake.urine * rng.uniform(0.4, 1.4)
            self._paint_dilated_ureter(path, rng, suv, 0.1 if is_obstructed else 0.55)
            if is_obstructed:
                with self.canvas.sparing(self.canvas.tissues == TISSUES["bone"]):
                    kidneys.paint_hydronephrosis(self.canvas, kidney, rng, suv)
        else:  # urine flows back from a loop of bowel, and little gets past a catheter
            self._paint_ureter(path, 0.15 if has_catheter else 1 if inlet is None else 2.5)
        if has_catheter:
            stomas.paint_nephrostomy(self.canvas, body, kidney, self.uptake.urine)

    def _paint_ureter(self, path: np.ndarray, flow: float) -> None:
        """Paint a ureter of normal width. `flow` is a factor on the urine in it."""
        rng, urine = self.body.rng, min(self.uptake.urine, 40)
        level = urine * rng.lognormal(-2.5, 0.8)
        suv = level * np.exp(rng.uniform(0.4, 0.9) * wobble(rng, len(path), rng.uniform(2, 7)))
        if self.broken:
            suv *= rng.uniform(0, 0.3)
            for _ in range(rng.integers(1, 4)):
                first = int(len(path) * rng.uniform(0, 1) ** 0.5)
                suv[first : first + rng.integers(2, 12)] = urine * rng.lognormal(-0.8, 0.5)
        for _ in range(rng.poisson(1.1)):  # beads, where peristalsis has gathered urine
            where = rng.choice([rng.uniform(0, 1), rng.normal(0.58, 0.06), rng.normal(0.85, 0.06)]) * len(path)
            bead = np.exp(-0.5 * ((np.arange(len(path)) - where) / rng.uniform(1.2, 5)) ** 2)
            suv += bead * urine * rng.lognormal(-1.3, 0.6)
        ceiling = self.uptake.urine / max(flow, 1)
        self.canvas.tube(path, rng.uniform(2, 4), np.minimum(flow * suv, ceiling))

    def _paint_dilated_ureter(self, path: np.ndarray, rng: np.random.Generator, suv: float, shortest: float) -> None:
        """Paint a wide, winding column of urine, down to an obstruction at least the share `shortest` of the way."""
        count, radius = len(path), rng.uniform(3.5, 8.5)
        down = np.linspace(0, 1, count)
        bends = np.stack([wobble(rng, count, rng.uniform(2, 4)) for _ in range(3)], 1) * (1, 0.5, 0.6)
        winding = path + bends * np.sqrt(np.abs(np.sin(np.pi * down)))[:, None] * radius * rng.uniform(0.3, 1)
        radii = radius * np.exp(0.2 * wobble(rng, count, 2.5))
        # The tracer has not always reached the lower end of the standing urine.
        filling = np.exp(-down * rng.exponential(0.8) + 0.2 * wobble(rng, count, 3))
        end = count if rng.random() < 0.6 else max(2, int(count * rng.uniform(shortest, 1)))
        self.canvas.lumen(winding[:end], radii[:end], suv * filling[:end])

    def _paint_prostate(self) -> None:
        canvas, body, rng = self.canvas, self.body, self.body.rng
        if rng.random() < 0.5:
            gland = np.array([21, 17, 18]) * rng.lognormal(0, 0.15)
            canvas.blob(
                body.from_reference((0, 20, -36), 3), gland, rng.lognormal(0.65, 0.3), texture=0.15, brighten=True
            )
            for s in SIDES:
                canvas.spot(body.from_reference((s * 17, 42, -8), 3), (13, 6, 7), rng.lognormal(0.1, 0.3))
        elif rng.random() < 0.6:  # without a prostate, the bladder's neck funnels down
            funnel = body.path([(0, 6, -10), (0, 14, -rng.uniform(28, 46))], 1.5, 100)
            canvas.tube(funnel, (15, 4), self.uptake.urine * 0.8)

    def _paint_urethra(self) -> None:
        """Paint the urethra with the blood round it, and the testes."""
        canvas, body, uptake, rng = self.canvas, self.body, self.uptake, self.body.rng
        urethra = body.path([(0, 12, -22), (0, 17, -52), (0, 12, -76), (0, -30, -80), (0, -75, -95)], (1, 3, 3))
        carries_urine = not body.patient.has("conduit")
        if carries_urine and rng.random() < 0.04:  # a catheter
            outside = body.path([(0, -80, -100), (40, -80, -200), (70, -70, -330)], 15)
            canvas.tube(np.r_[urethra, outside], 3, uptake.urine / 3)
        elif carries_urine and rng.random() < 0.35:
            level = min(uptake.urine, 30) * rng.uniform(0.05, 0.3)
            trace = level * np.exp(-np.arange(len(urethra)) / rng.uniform(4, 14))
            canvas.tube(urethra, 3, trace * np.exp(0.5 * wobble(rng, len(urethra), 1.2)))
        canvas.tube(urethra[8:], 11, uptake.blood * rng.uniform(0.5, 1.2))
        testes = rng.lognormal(0.25, 0.35)
        for s in SIDES:
            canvas.blob(body.from_reference((s * 17, -52, -128), 5), (14, 16, 21), testes, brighten=True)

    def _paint_genitals(self) -> None:
        """Paint the penis, the scrotum and the perineum, whose uptake is uneven and well over the muscle's."""
        body, rng = self.body, self.body.rng
        level = self.uptake.blood * rng.lognormal(-0.1, 0.3)
        parts = ((0, -72, -88), (19, 24, 32)), ((0, -48, -122), (30, 26, 30)), ((0, 8, -76), (17, 42, 15))
        for center, radii in parts:
            size, suv = np.multiply(radii, rng.lognormal(0, 0.15, 3)), level * rng.lognormal(0, 0.2)
            self.canvas.blob(body.from_reference(center, (3, 8, 8)), size, suv, lumpy=0.12, texture=0.18, brighten=True)

    def _paint_bladder(self, center: np.ndarray, radii: np.ndarray, texture: float) -> None:
        canvas, body, urine, rng = self.canvas, self.body, self.uptake.urine, self.body.rng
        if self.real:
            # A CT's outline of the bladder leaves out the urine in its neck.
            if not body.patient.has("prostatectomy") and rng.random() < 0.5:
                funnel = body.path([(0, 5, -14), (0, 12, -rng.uniform(28, 42))], 2, 100)
                canvas.tube(funnel, (rng.uniform(8, 18), 3), urine * rng.uniform(0.4, 0.9))
            with canvas.marking("bladder"):
                self.real.bladder.paint(canvas, urine, texture / 2, rng.uniform(8, 25))
            return
        tilt = rng.normal(0, (20, 10, 15))
        with canvas.marking("bladder"):
            canvas.blob(center, radii, urine, tilt_deg=tilt, lumpy=rng.uniform(0.04, 0.13), texture=texture)
            for _ in range(rng.poisson(0.7)):  # a lopsided bladder
                bulge = center + radii * rng.uniform((-0.7, -0.5, -0.1), (0.7, 0.6, 0.6))
                canvas.blob(bulge, radii * rng.uniform(0.45, 0.75, 3), urine, texture=texture)
