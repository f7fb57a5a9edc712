// Package nft holds what Proa's nftables tables have in common.
package nft
