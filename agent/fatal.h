#ifndef ESQ_AGENT_FATAL_H
#define ESQ_AGENT_FATAL_H

#include "util/mem.h"

/* Writes the message and errno's text to the console, which the host shows, and ends the VM. */
_Noreturn void fatal(const char *format, ...) PRINTF(1, 2);

#endif
