# The smallest useful agent. Its slug is this file's name.
systemPrompt: Answer from the handbook.
kbScope:
  pathPrefixes: [handbook/]
