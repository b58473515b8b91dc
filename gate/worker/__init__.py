"""Everything that runs in the user's interpreter: Python 3.8+, old numpy, and no gate installed.

It is loaded by path under a private name, so it imports only itself (relatively), the standard library,
numpy, and the framework at hand.
"""

# A request "source.run" calls the method `run` of the one instance of the class named here.
SERVICES = {
    "source": ("source_service", "SourceService"),
    "app": ("app.service", "AppService"),
    "command": ("command.launcher", "CommandService"),
    "runtime": ("runtime_service", "RuntimeService"),
    "step": ("step_service", "StepService"),
    "journal": ("reads.service", "JournalService"),
}
