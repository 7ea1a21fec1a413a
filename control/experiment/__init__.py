"""An experiment beyond its next shot: the plan, the queue, and updates between run days."""
