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
	WORD_READY,
	WORD_REHEARSAL,
	WORD_COUNT
};

static const char *const readiness_words[] = { NULL, "ready", "ready-throwaway" };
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

bool start_launch(const struct owner *owner, const struct start_options *options,
		  struct owner_launch *launch, struct err *err)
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
		[WORD_READY] = readiness_words[options->ready],
		[WORD_REHEARSAL] = options->rehearsal,
	};

	if (options->checkpoint && !*options->checkpoint)
		return err_set(err, ERR_INVALID, "a checkpoint's tag cannot be empty");
	owner_rotate_log(owner);
	strlist_add_all(&argv, STRINGS("esq", OWNER_ARG));
	for (size_t i = 0; i < WORD_COUNT; i++)
		strlist_add(&argv, words[i] ? words[i] : "");
	strlist_add_all(&argv, options->allowed_users);
	return owner_launch(owner, strlist_vector(&argv), launch, err);
}

cJSON *start_await(struct owner_launch *launch, struct err *err)
{
	cJSON *description = launch_await(launch, err);

	/* With no thread it stays a zombie. */
	if (reaps && launch->pid > 0)
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): a number, as a thread's argument */
		thread_create(NULL, reap, (void *)(intptr_t)launch->pid, &(struct err){ 0 });
	launch->pid = -1;
	return description;
}

cJSON *start_owner(const struct owner *owner, const struct start_options *options, struct err *err)
{
	AUTO(owner_launch_release) struct owner_launch launch = LAUNCH_INIT;

	return start_launch(owner, options, &launch, err) ? start_await(&launch, err) : NULL;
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
		.rehearsal = set[WORD_REHEARSAL],
	};
	if (set[WORD_READY])
		options->ready = streq(set[WORD_READY], readiness_words[READY_KEPT])
					 ? READY_KEPT
					 : READY_THROWAWAY;
	options->port = (uint16_t)port;
	return true;
}
