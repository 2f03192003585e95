# The names in policies/data/publishers.txt, by their kind.
package escrow.lib.publishers

of[row[0]] contains name if {
	some row in data.tables.publishers
	some name in array.slice(row, 1, count(row))
}
