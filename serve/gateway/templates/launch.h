/* Starts the process that runs a build. It goes on if the gateway ends. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_LAUNCH_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_LAUNCH_H

#include "util/json.h"

/* The program runs again with this as its only argument, and must then call builder.h. */
#define TEMPLATE_BUILDER_ARG "--build-template"

#define BUILDS_AT_ONCE 2
#define BUILDS_QUEUED_MAX 64

/* All is borrowed. */
struct build_job {
	const char *dir; /* serve/gateway/templates/build_dir.h */
	const char *key; /* NULL for one of esq's own templates */
	const cJSON *details; /* cpus, memoryMiB and freeDiskMiB */
	const cJSON *request; /* as the SDK sends it */
};

/* With shows, this process reports the lines of the build's log for as long as it runs. */
bool build_launch(const struct build_job *job, bool shows, struct err *err);

/* The builder's side: sets the gateway's settings. The job borrows from the result. */
cJSON *build_job_receive(struct build_job *job, struct err *err);

/* Blocks until fewer than BUILDS_AT_ONCE others hold such a descriptor. */
int build_await_turn(struct err *err);

/* Blocks until the build has ended, or gives false at the deadline. last gets its latest line. */
bool build_follow(const char *dir, int64_t deadline, bool shows, struct buf *last);

#endif
