/* Turns what people type after --allow into rules of a policy's document. */
#ifndef ESQ_VM_NET_PROXY_ALLOW_H
#define ESQ_VM_NET_PROXY_ALLOW_H

#include "util/json.h"

#define PRESET_NAMES \
	"npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public"
#define REGISTRY_PRESETS "npm,pypi,apk,apt,cargo,go"

/*
 * Adds origins and presets, given with commas between, to a valid document. An origin lifts the
 * method and path limits of a rule that is already there, unless that rule has a credential; a
 * preset leaves existing rules alone.
 */
bool allow_add(cJSON *document, const char *words, struct err *err);

/*
 * Takes out the rules that such words name. A host alone names its rules for every scheme and port.
 * With strict, a word that names none is ERR_NOT_FOUND, and one that a rule for subdomains would
 * still let through is ERR_CONFLICT.
 */
bool allow_remove(cJSON *document, const char *words, bool strict, struct err *err);

/* Allows GET and HEAD to the URL's origin, unless it has a rule. */
bool allow_add_mirror(cJSON *document, const char *url, struct err *err);

/*
 * Moves a credential to the URL's origin, which is allowed unless it has a rule. ERR_CONFLICT if
 * that rule has a credential with another secretEnv.
 */
bool allow_add_credential(cJSON *document, const char *url, const cJSON *credential,
			  struct err *err);

#endif
