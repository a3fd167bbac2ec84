/* The image's own init, and what esq knows of its kind. All that it sets up is in /run. */
#ifndef ESQ_AGENT_INIT_SYSTEM_H
#define ESQ_AGENT_INIT_SYSTEM_H

#include "util/mem.h"

/* Variables are NAME=VALUE, and end with NULL. Any function may be NULL. */
struct init_kind {
	bool (*configure)(char *const *variables); /* before it starts; false with errno set */
	bool (*add_variables)(char *const *variables); /* for what it starts from now on */
	bool (*is_up)(int64_t deadline); /* may wait until then */
};

extern const struct init_kind init_systemd, init_openrc;

struct init_system {
	const char *path; /* NULL if the image has none */
	const struct init_kind *kind;
	int stop_signal;
};

struct init_system init_system_find(void);

/* The script through which OpenRC runs every service, or NULL. */
const char *openrc_find_runner(void);

#endif
