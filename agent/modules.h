/* The kernel modules on the image's disk. */
#ifndef ESQ_AGENT_MODULES_H
#define ESQ_AGENT_MODULES_H

/* Loads it with those that it needs, unless it is loaded. Look for its device afterwards. */
void module_load(const char *module);

#endif
