/* What a new sandbox of the gateway starts from. Any thread may call. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_H

#include "sandbox/spec.h"

/* It owns all that it points to. Zero is empty. */
struct template
{
	char *id, *alias;
	char *user, *workdir; /* as in struct sandbox_record */
	struct strlist env;
	int64_t cpus, memory_mib, disk_mib; /* 0 for the gateway's default */
	struct template_source *source;
};

/*
 * Finds what the key means by that name. One of esq's own may have to be built first, which blocks,
 * and is ERR_BUSY if it takes long.
 */
bool template_find(struct template *template, const char *key, const char *name, struct err *err);

/* Makes and starts a named sandbox, with the spec's machine and grants and those variables. */
bool template_start(const struct template *template, const char *name, struct sandbox_spec *spec,
		    const struct strlist *env, struct err *err);

void template_release(struct template *template);
#define auto_template_release template_release

/* Removes what a killed gateway or builder left. Call it before any request is served. */
void templates_sweep(void);

#endif
