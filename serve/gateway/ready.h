/* The VMs that the gateway keeps ready for the templates in use. Any thread may call. */
#ifndef ESQ_SERVE_GATEWAY_READY_H
#define ESQ_SERVE_GATEWAY_READY_H

#include "sandbox/spec.h"
#include "serve/gateway/templates.h"

/* How many templates, or sizes of one, have ready VMs at a time. */
#define READY_TEMPLATES_MAX 8

/* Before the first request, and after the last. */
void ready_open(void);
void ready_close(void);

/*
 * Makes the named sandbox of a VM that is ready, which went on from that checkpoint of the template
 * or, with NULL, from its image. False if there is none, and then there is no sandbox.
 */
bool ready_start(const struct template *template, const char *tag, const char *name,
		 const struct sandbox_spec *spec);

/* Has some made for the next such calls. */
void ready_want(const struct template *template, const char *tag, const struct sandbox_spec *spec);

/*
 * For a process that will have one sandbox, and so one thread in these calls. The first blocks
 * while it makes a VM, and keeps that until the first start or the second call.
 */
void ready_hold(const struct template *template, const char *tag, const struct sandbox_spec *spec);
void ready_let_go(void);

/* Tells of a command in a sandbox of that template, so that later VMs rehearse its kind. */
void ready_note_command(const char *template_id, const char *const *argv);

#endif
