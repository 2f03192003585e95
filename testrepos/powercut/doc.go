// Package powercut runs real processes on a folder, stops them at a chosen system
// call, and then takes from the folder what they had not synced. It works on
// Linux, needs no privilege, and needs no help from the programs that it runs.
package powercut
