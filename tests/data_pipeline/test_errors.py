import pickle

from nextshot.data_pipeline.errors import Command, InputError, Parameter, SettingName, joined
from nextshot.ui import messages
from nextshot.ui.cli.options import word
from nextshot.ui.dashboard.words import refusal

AIM = SettingName("ech_center", "ECH aim")
INNER = InputError(
    joined([AIM, Parameter("stable_until")]), "; ", Parameter("correct", True), " or "
)


def test_each_front_end_words_an_error_that_crossed_processes():
    error = pickle.loads(pickle.dumps(InputError("{a} --b: ", INNER, Command("propose"))))
    assert (error.field, error.remedy) == ("ech_center", "propose")
    assert str(error) == "{a} --b: ech_center, stable_until; correct=True or Campaign.propose"
    assert error.worded(word) == (
        "{a} --b: ECH aim (ech_center), --stable-until; --correct or `nextshot propose`"
    )
    assert error.worded(messages.word).endswith("stable_until; correct=true or POST /propose")
    assert refusal(error) == "{a} --b: ECH aim, 'Stable until'; correct or Propose"


def test_plain_text_is_still_an_error():
    error = InputError("No such thing.")
    assert (error.args, error.field, error.remedy) == (("No such thing.",), None, None)
