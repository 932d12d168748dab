// Package transcript runs tests that are written as text files of commands and their expected output, on the sim
// driver. docs/testing.md describes the commands.
//
// A file is a series of blocks, which are separated by empty lines and share one simulated cluster. A block has some
// commands, the line "----", and their output. Lines that start with "#" are comments. The flag -rewrite records the
// output instead of checking it.
//
// Start with [RunFile], and then the table in commands.go, which leads to the code of each command. A Go test can run
// the same commands on a [Session], and [Check] does so in a property test.
package transcript
