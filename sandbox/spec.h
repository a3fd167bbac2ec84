/*
 * All that describes a sandbox, as a value. Every front end translates into it once, and one JSON
 * form (docs/spec.md) serves to store it, show it and ask for it.
 */
#ifndef ESQ_SANDBOX_SPEC_H
#define ESQ_SANDBOX_SPEC_H

#include <stddef.h>

#include "sandbox/mount_list.h"

#define SPEC_FORMAT 2

enum spec_switch {
	SWITCH_UNSET,
	SWITCH_ON,
	SWITCH_OFF,
};

enum keep_ready {
	KEEP_READY_NEVER,
	KEEP_READY_AUTO, /* after a revert or a fork */
	KEEP_READY_ALWAYS, /* after a checkpoint or a throwaway command too */
};

/* Zero, in any field, is unset and stands for the default. It owns all that it points to. */
struct sandbox_spec {
	char *directory; /* the project that it was made for */
	struct strlist labels; /* KEY=VALUE */

	/* How the image was made. A named sandbox boots its own copy of the result. */
	struct {
		char *source, *os, *script, *mirror, *mirror_key, *base_version;
		struct strlist packages, parents, sha256;
	} image;

	struct {
		char *arch, *accel, *init, *keep_ready;
		int64_t cpus, memory_mib, disk_mib, boot_timeout_ms, max_processes;
		enum spec_switch display, codex_terminals;
	} machine;

	/* When its owner stops it. Both count anew at each start. */
	struct {
		int64_t ttl_ms, idle_timeout_ms;
	} lifetime;

	struct {
		char *cache_dir, *wheel_dir, *index_url, *quicksand_index;
	} downloads;

	struct {
		struct mount_list mounts;
		struct strlist hide, guest_only;
		int64_t cow_owner;
		enum spec_switch preserve_paths, proxy;
		char *network, *policy_file, *agent_allow, *upstream_proxy, *upstream_ca;
		struct strlist allow, deny;
		cJSON *rules;
		struct strlist publish, guest_ports;
	} grants;

	struct {
		struct strlist env; /* NAME=VALUE, or NAME for its value at each start */
		char *cwd; /* in the guest */
	} defaults;

	/* For whoever attaches a coding agent or a shell. */
	struct {
		char *coding_agent, *user, *launch;
		enum spec_switch git_config, auth_port, stop_on_exit;
		int64_t auth_host_port, auth_guest_port;
	} attach;

	/* What esq notes for itself. It is stored, but neither shown nor asked for. */
	struct {
		int64_t created_at;
		char *forked_from;
		enum spec_switch is_imported; /* so nothing here says how its image was made */
		enum spec_switch of_gateway; /* so its owner confines itself */
		struct mount_list
			set_aside; /* former copy-on-write mounts, whose changes the disk has */
		cJSON *files; /* by field: a digest of the file that went into the image */
		cJSON *config; /* by field: what the config last asked for; null if that is unknown
				*/
		cJSON *policy_file; /* by rule: a digest of it, as the last start read it */
	} record;
};

enum field_kind {
	FIELD_TEXT,
	FIELD_PATH, /* absolute */
	FIELD_NUMBER,
	FIELD_SWITCH,
	FIELD_LIST,
	FIELD_LABELS,
	FIELD_MOUNTS,
	FIELD_ARRAY, /* these two stay JSON */
	FIELD_OBJECT,
};

enum field_change {
	CHANGES_NEVER,
	CHANGES_STOPPED,
	CHANGES_ANYTIME,
};

struct spec_field {
	const char *key; /* such as machine.cpus */
	size_t offset;
	enum field_kind kind;
	enum field_change changes;
	int64_t min, max; /* of a number */
	const char *const *choices; /* of a text, or NULL */
};

/* Ends with { 0 }. */
extern const struct spec_field spec_fields[];

#define SPEC_OFFSET(member) offsetof(struct sandbox_spec, member)
#define SPEC_FIELD(member) spec_field_at(SPEC_OFFSET(member))
const struct spec_field *spec_field_at(size_t offset);
bool spec_field_is_record(const struct spec_field *field);

static inline void *spec_member(const struct sandbox_spec *spec, const struct spec_field *field)
{
	return (char *)spec + field->offset;
}

/* The field's JSON, for the caller to free; NULL if it is unset. */
cJSON *spec_get(const struct sandbox_spec *spec, const struct spec_field *field);
bool spec_has(const struct sandbox_spec *spec, const struct spec_field *field);

/* NULL and null unset it. A wrong value is ERR_INVALID, and the message names the key. */
bool spec_set(struct sandbox_spec *spec, const struct spec_field *field, const cJSON *value,
	      struct err *err);
void spec_unset(struct sandbox_spec *spec, const struct spec_field *field);

void spec_copy_field(struct sandbox_spec *to, const struct sandbox_spec *from,
		     const struct spec_field *field);
struct sandbox_spec spec_copy(const struct sandbox_spec *spec);

/* Replaces a text with a copy of another, which may be NULL. */
void spec_set_text(char **member, const char *text);

/* The caller frees it. */
cJSON *spec_to_json(const struct sandbox_spec *spec, bool with_record);

/* Fills an empty spec, to be released even after a failure. Looks at no file. */
bool spec_from_json(struct sandbox_spec *spec, const cJSON *object, struct err *err);

bool spec_check_labels(const struct strlist *labels, struct err *err);

void spec_release(struct sandbox_spec *spec);
#define auto_spec_release spec_release

#endif
