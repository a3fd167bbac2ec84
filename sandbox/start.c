#include "sandbox/start.h"

#include "util/child.h"
#include "util/report.h"
#include "util/text.h"
#include "util/thread.h"

/* The words after OWNER_ARG. An empty one is unset. The allowed users follow them. */
enum {
	WORD_NAME,
	WORD_CHECKPOINT,
	WORD_PORT,
	WORD_SAVE,
	WORD_COMPRESS,
	WORD_DEBUG,
	WORD_COUNT
};

static bool reaps;

void reap_owners(void)
{
	reaps = true;
}

static void *reap(void *pid)
{
	child_wait((pid_t)(intptr_t)pid);
	return NULL;
}

cJSON *start_owner(const struct owner *owner, const struct start_options *options, struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };
	AUTO(free) char *port = options->opens_port ? xasprintf("%u", options->port) : NULL;
	const char *words[WORD_COUNT] = {
		[WORD_NAME] = options->name,
		[WORD_CHECKPOINT] = options->checkpoint,
		[WORD_PORT] = port,
		[WORD_SAVE] = options->save,
		[WORD_COMPRESS] = options->compress ? "compress" : NULL,
		[WORD_DEBUG] = report_debugging() ? "debug" : NULL,
	};

	if (options->checkpoint && !*options->checkpoint) {
		err_set(err, ERR_INVALID, "a checkpoint's tag cannot be empty");
		return NULL;
	}
	owner_rotate_log(owner);
	strlist_add_all(&argv, STRINGS("esq", OWNER_ARG));
	for (size_t i = 0; i < WORD_COUNT; i++)
		strlist_add(&argv, words[i] ? words[i] : "");
	strlist_add_all(&argv, options->allowed_users);

	cJSON *description = owner_start_background(owner, strlist_vector(&argv), err);
	int64_t pid;

	/* With no thread it stays a zombie. */
	if (reaps && json_int(json_get(description, "pid"), 1, INT32_MAX, &pid))
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): a number, as a thread's argument */
		thread_create(NULL, reap, (void *)(intptr_t)pid, &(struct err){ 0 });
	return description;
}

bool start_options_parse(struct start_options *options, bool *debug, const char *const *words)
{
	const char *set[WORD_COUNT];
	uint64_t port = 0;

	for (size_t i = 0; i < WORD_COUNT; i++) {
		if (!words[i])
			return false;
		set[i] = *words[i] ? words[i] : NULL;
	}
	*debug = set[WORD_DEBUG];
	*options = (struct start_options){
		.name = set[WORD_NAME],
		.checkpoint = set[WORD_CHECKPOINT],
		.opens_port = set[WORD_PORT] && parse_uint(set[WORD_PORT], 0, UINT16_MAX, &port),
		.allowed_users = words + WORD_COUNT,
		.save = set[WORD_SAVE],
		.compress = set[WORD_COMPRESS],
	};
	options->port = (uint16_t)port;
	return true;
}
