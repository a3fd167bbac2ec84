#include "vm/guest/agent_blob.h"

#include "util/os.h"
#include "util/text.h"

extern const struct agent_blob own_agent_blob, other_agent_blob;

const struct agent_blob *agent_blob_for(const struct arch *arch)
{
	return arch == arch_host() ? &own_agent_blob : &other_agent_blob;
}

bool agent_blob_check(const struct arch *arch, struct err *err)
{
	if (agent_blob_for(arch)->size)
		return true;
	err_set(err, ERR_FAILED,
		"this esq cannot run %s guests: it was built with no compiler for them",
		arch->save_name);
	if (streq(os_name, "macos"))
		return err_hint(err, "install one (brew install zig), and run `make` again");
	return err_hint(err, "install one (sudo apt install %s), and run `make` again",
			arch->cross_packages);
}
