import signal

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN, and tests press Ctrl-C
