/* A server on the host's loopback for the self-test, with one answer to every HTTP request. */
#ifndef ESQ_CMD_DOCTOR_GREETER_H
#define ESQ_CMD_DOCTOR_GREETER_H

#include <pthread.h>

#include "util/buf.h"
#include "vm/net/ports/spec.h"

#define GREETING "hello from the host\n"

struct greeter {
	struct port_spec address;
	int listener, stop[2];
	pthread_t thread;
};

/* Picks a free port. NULL on failure. */
struct greeter *greeter_start(struct err *err);

/* Accepts NULL. */
void greeter_stop(struct greeter *greeter);

/* Fails unless a request to that port of the loopback gets the greeting. */
bool greeter_answers_at(const struct greeter *greeter, uint16_t port, struct err *err);

#endif
