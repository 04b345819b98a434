from surveyframe.inference.answers import Answers, Devices, Hidden

__all__ = ["Answers", "Devices", "Hidden"]
