#include <poll.h>
#include <signal.h>

#include "cmd/options/config.h"
#include "cmd/options/spec.h"
#include "cmd/options/target.h"
#include "image/quicksand/published.h"
#include "sandbox/lifecycle.h"
#include "sandbox/unnamed.h"
#include "serve/mcp/mcp.h"
#include "serve/mcp/reach.h"
#include "serve/run_owner.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/thread.h"

struct conversation {
	struct mcp *mcp;
	int stop[2];
};

static void *converse(void *context)
{
	struct conversation *conversation = context;

	mcp_run(conversation->mcp, conversation->stop[0]);
	kill(getpid(), SIGTERM);

	/* During a start that signal exits at once, which would leave an ended thread unjoined. */
	wait_fd(conversation->stop[0], POLLIN, NO_DEADLINE);
	return NULL;
}

/* The tools are listed before the image is opened, so its name has to tell. */
static bool will_have_display(const struct vm_options *options)
{
	const struct published *image = options->image ? published_find(options->image) : NULL;

	return options->display || (image && image->display);
}

/* A first start can outlast a client's patience, so the protocol is served meanwhile. */
static bool host_and_converse(struct owner *owner, const struct vm_options *options,
			      const cJSON *reach, struct err *err)
{
	AUTO(client_free) struct client *client = client_new(owner->dir);
	AUTO(mcp_free) struct mcp *mcp =
		mcp_new(client, will_have_display(options), reach, STDIN_FILENO, STDOUT_FILENO);
	struct conversation conversation = { mcp };

	if (!os_pipe(conversation.stop))
		return err_sys(err, errno, "cannot start the server");
	catch_stop_signals();

	pthread_t thread = thread_start(converse, &conversation);
	bool served = run_owner(owner, &(struct start_options){ 0 }, NULL, err);

	/* Or a call would go on waiting for the socket. */
	unnamed_remove(owner, false);
	close(conversation.stop[1]);
	pthread_join(thread, NULL);
	close(conversation.stop[0]);
	return served;
}

static bool serve_new_vm(const struct args *args, struct err *err)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	struct vm_options options;

	args = with_config(args, err);
	if (!args || !spec_from_args(&spec, args, err) || !spec_vm_options(&spec, &options, err))
		return false;

	/* The start reports a bad policy. */
	AUTO(cJSON_Delete) cJSON *reach = reach_of_spec(&spec, &options, &(struct err){ 0 });
	AUTO(owner_release) struct owner *owner = create_unnamed(&spec, true, err);

	return owner && host_and_converse(owner, &options, reach, err);
}

static int mcp_command_run(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = NULL;

	if (!choose_sandbox(args, &client, err))
		return -1;
	if (!client)
		return status_of(serve_new_vm(args, err));
	mcp_serve(client, STDIN_FILENO, STDOUT_FILENO);
	return 0;
}

const struct command cmd_mcp = {
	.name = "mcp",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Serve a VM to a Model Context Protocol client on stdio",
	.description =
		"Gives the client tools that run commands, work on files and use checkpoints.\n"
		"It picks its sandbox as `esq exec` does. A new VM lasts until the client leaves.",
	.options =
		(const struct opt[]){
			{ "fresh", 0, NULL, "Use a new VM even if one is running" },
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ VM_OPTION_GROUPS, NULL },
	.run = mcp_command_run,
};
