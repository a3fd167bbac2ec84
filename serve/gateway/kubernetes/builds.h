/*
 * Each build of a template has a pod of its own. The template's record names that pod while it
 * runs, and then has the outcome. Any thread may call; these block.
 */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_BUILDS_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_BUILDS_H

#include "serve/gateway/templates/launch.h"
#include "serve/gateway/templates/source.h"

/* As pod_protocol.h has it. The caller frees it. */
cJSON *template_for_pod(const struct template_source *source);

/* As in serve/gateway/backend.h. */
bool keep_upload(const char *folder, const char *hash, struct err *err);
bool launch_build(const struct build_job *job, struct stored *stored, struct err *err);
bool read_build_log(const char *key, const cJSON *build, struct buf *text, struct err *err);

/* Whether any build of that template's record runs. */
bool builds_run(const cJSON *record);

/* Stores the outcome of one such build, if any has ended. */
bool builds_finish(const char *document, struct err *err);

#endif
