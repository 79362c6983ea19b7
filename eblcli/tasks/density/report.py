"""The report's section of pictures that an RBM draws."""

from eblcli.data.fields import INPUT, PictureField
from eblcli.display.content import Figure, Paragraph, Section
from eblcli.display.samples import sheet
from eblcli.display.subject import Subject
from eblcli.errors import InputError
from eblcli.rbm.factors import free_energies
from eblcli.rbm.sampling import Sampler, top_factor

SAMPLE_COUNT, GIBBS_STEPS = 25, 1000


def drawn_samples(subject: Subject) -> list[Section]:
    """Returns pictures drawn from an RBM. They need no data."""
    model = subject.model
    has_rbm = bool(free_energies(model.structure.all_factors))
    if not has_rbm or model.further_fields or not isinstance(model.fields.input, PictureField):
        return []
    try:
        if top_factor(model).rbm(model.graph).past:
            return []
        *_, last = Sampler(model, {}, SAMPLE_COUNT, 0).chain(GIBBS_STEPS, subject.threads)
    except InputError as error:
        return [Section("Samples", [Paragraph(str(error), aside=True)])]
    return [Section("Samples", [Figure(sheet(last[INPUT], model.net.input), f"After {GIBBS_STEPS:,} Gibbs steps.")])]
